//! The language of the test that a call belongs to, so that advice can be pasted into that test.

use serde::{Deserialize, Serialize};

use crate::shared::os::variable;

/// The variable by which a fixture tells its calls.
pub(crate) const VARIABLE: &str = "FAKE_OMP_LANGUAGE";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Language {
    #[default]
    Rust,
    Python,
    TypeScript,
    Go,
}

impl Language {
    /// None for a call that belongs to no fixture.
    pub(crate) fn of_call() -> Option<Self> {
        serde_json::from_value(variable(VARIABLE)?.to_str()?.into()).ok()
    }

    /// The value of [`VARIABLE`].
    pub(crate) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The option that moves a test onto real omp.
    pub(crate) fn real_only(self) -> &'static str {
        match self {
            Self::Rust => "`.real_only()`",
            Self::Python => "`real_only=True`",
            Self::TypeScript => "`realOnly: true`",
            Self::Go => "`RealOnly: true`",
        }
    }

    /// What keeps a reply from being used up.
    pub(crate) fn forever(self) -> &'static str {
        match self {
            Self::Rust => "`.forever()`",
            Self::Python => "`\"repeat\": True`",
            Self::TypeScript => "`repeat: true`",
            Self::Go => "`\"repeat\": true`",
        }
    }
}
