//! The one masker, for all that is saved, printed or reported about a call.
//!
//! A mask has as many bytes as what it hides. A [`Scrubber`] masks a stream on its way into a
//! recording, and a [`Masker`] masks text that is about to be shown. Text is masked before it is
//! cut or quoted, since no rule knows half a secret.

mod arguments;
mod audit;
mod held;
mod prose;
mod scope;
mod scrub;
mod secrets;
mod shown;
pub mod strings;
mod text;
mod tools;
mod words;

pub use audit::{Suspect, suspects};
pub use held::Removal;
pub(crate) use prose::is_masked as is_masked_prose;
pub use prose::mask_args;
pub use scope::Scope;
pub(crate) use scrub::CLIENT_TEXT;
pub use scrub::Scrubber;
#[cfg(any(test, feature = "fuzz"))]
pub use scrub::fuzz;
pub use secrets::KnownValues;
pub use shown::Masker;
pub use words::scrub_words;
