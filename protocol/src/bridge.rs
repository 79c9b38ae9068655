//! The frames on the bridge's socket: protocol 1, and the methods for a child's output and usage.
//!
//! The schemas are the authority; these types follow them. Every vocabulary is closed, so a value
//! that omp adds later arrives as `Unknown`.

/// A closed set of wire words, with the list that the tests compare to the schema.
///
/// `Name, KnownName { … }` also makes a twin that our other crates can match exhaustively, so that
/// a new word is a compile error there and cannot fall into a `_` arm.
macro_rules! vocabulary {
    ($(#[$doc:meta])* $name:ident, $twin:ident { $($(#[$about:meta])* $variant:ident = $word:literal,)+ }) => {
        vocabulary! { $(#[$doc])* $name { $($(#[$about])* $variant = $word,)+ } }

        #[doc(hidden)]
        #[derive(Debug, Clone, Copy)]
        pub enum $twin {
            $($variant,)+
        }

        impl $name {
            #[doc(hidden)]
            pub fn known(self) -> $twin {
                match self {
                    $(Self::$variant => $twin::$variant,)+
                }
            }
        }
    };
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$about])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The word on the wire.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }

            /// The value that a wire word names.
            pub fn from_word(word: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| value.as_str() == word)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

mod agent;
mod capability;
mod frame;
pub mod limits;
pub mod method;
mod output;
mod token;

pub use agent::{
    Agent, Definition, DefinitionSource, Discovery, DiscoveryReason, DiscoveryStatus, Kind, State,
};
pub use capability::{Api, Availability, Capabilities, Capability, Feature, Features, Reason};
#[doc(hidden)]
pub use capability::{KnownCapability, KnownFeature};
pub use frame::{ErrorCode, Event, Refusal};
pub use output::{Block, Message, Role, Tokens, Usage};
pub use token::Token;

/// The protocol that `hello` reports.
pub const PROTOCOL: u32 = 1;
/// The variable that names the socket's directory.
pub const DIR_VARIABLE: &str = "NOLI_BRIDGE_DIR";
/// The variable that holds the token.
pub const TOKEN_VARIABLE: &str = "NOLI_BRIDGE_TOKEN";
/// The variable that names a file with the token, which omp reads and removes.
pub const TOKEN_FILE_VARIABLE: &str = "NOLI_BRIDGE_TOKEN_FILE";

/// The socket's name inside the directory, for the omp with this process id.
pub fn socket_name(omp_pid: u32) -> String {
    format!("omp-{omp_pid}.sock")
}

#[cfg(all(test, feature = "validate"))]
mod tests;
