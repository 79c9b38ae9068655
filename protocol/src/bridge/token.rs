//! The shared secret.

use secrecy::{ExposeSecret, SecretString};

/// The bridge's token. It has no `Display` or `Serialize`, and `Debug` hides it.
#[derive(Debug, Clone, serde::Deserialize)]
#[serde(from = "String")]
pub struct Token(SecretString);

impl Token {
    /// Wraps a secret.
    pub fn new(secret: impl Into<String>) -> Self {
        Self(secret.into().into())
    }

    /// The value of `NOLI_BRIDGE_TOKEN`, if it is set and not empty.
    pub fn from_env() -> Option<Self> {
        let secret = std::env::var(super::TOKEN_VARIABLE).ok()?;
        (!secret.is_empty()).then(|| Self::new(secret))
    }

    /// The secret itself, for omp's environment or a `hello`.
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }

    pub(crate) fn write<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.expose())
    }
}

impl From<String> for Token {
    fn from(secret: String) -> Self {
        Self::new(secret)
    }
}
