//! How much is masked.

use super::tools::StringKind;

/// What a scrubber masks. Each masks all that the one before it does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// What a rule takes for a secret.
    Rules,
    /// Also long random strings, except in tool text.
    Secrets,
    /// Also those in tool text.
    Suspects,
    /// Also all tool text.
    Tools,
    /// Also all that a person or a model wrote.
    Prose,
}

impl Scope {
    /// Where prose is masked, a random string needs no mask of its own.
    pub(super) fn masks_random(self, kind: &StringKind) -> bool {
        match self {
            Self::Rules | Self::Prose => false,
            Self::Secrets | Self::Tools => {
                matches!(kind, StringKind::Other | StringKind::Quoted(_))
            }
            Self::Suspects => true,
        }
    }
}
