//! The one masker, for all that is saved, printed or reported about a call.

mod audit;
mod held;
mod prose;
mod scrub;
mod secrets;
pub mod strings;
mod text;

pub use audit::{Suspect, suspects};
pub use held::Removal;
pub use prose::mask_args;
#[cfg(any(test, feature = "fuzz"))]
pub use scrub::fuzz;
pub use scrub::{Scope, Scrubber, scrub_words};
pub use secrets::KnownValues;
