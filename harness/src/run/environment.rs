//! A call's environment, and which of it real omp may see.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// The variables that set a call up.
pub(super) const SETTING_VARIABLES: &[&str] = &[
    "FAKE_OMP_SCENARIO",
    "FAKE_OMP_FAULT",
    "FAKE_OMP_REPLAY",
    "FAKE_OMP_VERSION",
    "FAKE_OMP_JOURNAL",
    "FAKE_OMP_SEED",
    "FAKE_OMP_HOME",
    "FAKE_OMP_GATES",
    "FAKE_OMP_TRACE",
    KEEP,
    ALLOW_HOSTS,
];

/// Names of variables that reach omp although they look like secrets, with commas between.
const KEEP: &str = "OMPKIT_KEEP_ENV";

/// Hosts that omp may reach, as in `NO_PROXY`.
pub(super) const ALLOW_HOSTS: &str = "OMPKIT_ALLOW_HOSTS";

/// These lead omp to a user's own settings and sessions, so the command does not inherit them.
pub(super) const OWN_CONFIGURATION: &[&str] = &[
    "PI_CODING_AGENT_DIR",
    "PI_CODING_AGENT_SESSION_DIR",
    "PI_CONFIG_FILES",
];

/// These would lead omp out of the home that is made for it, whoever sets them.
const REDIRECTIONS: &[&str] = &[
    "PI_CONFIG_DIR",
    "PI_PROFILE",
    "OMP_PROFILE",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
];

/// A credential is known by a word of its name, so that a new provider's is caught too.
const SECRET_WORDS: &[&str] = &[
    "APIKEY",
    "AUTH",
    "AWS",
    "BEARER",
    "COOKIE",
    "COOKIES",
    "CREDENTIAL",
    "CREDENTIALS",
    "HEADERS",
    "JWT",
    "KEY",
    "KEYS",
    "OAUTH",
    "PASSWD",
    "PASSWORD",
    "PAT",
    "PROXY",
    "SECRET",
    "TOKEN",
];

/// The bridge's token is meant for omp, and git fails if one of its numbered keys is missing.
const NO_SECRETS: &[&str] = &["NOLI_BRIDGE_", "GIT_CONFIG_KEY_"];

#[derive(Debug, Clone, Default)]
pub(super) struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    pub(super) fn of_process() -> Self {
        Self(std::env::vars_os().collect())
    }

    /// One that is empty counts as not set, as in the fake.
    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        let value = self.0.get(OsStr::new(name))?;
        (!value.is_empty()).then_some(value)
    }

    pub(super) fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.0.insert(name.into(), value.as_ref().into());
    }

    pub(super) fn set_default(&mut self, name: &str, value: impl AsRef<OsStr>) {
        if self.get(name).is_none() {
            self.set(name, value);
        }
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.0.remove(OsStr::new(name));
    }

    /// All but credentials, and but what leads to the user's own `~/.omp`, which is `forbidden`.
    pub(super) fn for_real_omp(
        &self,
        forbidden: Option<&Path>,
    ) -> impl Iterator<Item = (&OsString, &OsString)> {
        let kept = self.get(KEEP).unwrap_or_default().to_string_lossy();
        self.0.iter().filter(move |(name, value)| {
            let name = name.to_string_lossy();
            let is_kept = kept.split(',').any(|kept| kept.trim() == name);
            let leads_out = REDIRECTIONS.contains(&&*name)
                || (name != "PATH" && forbidden.is_some_and(|it| Path::new(value).starts_with(it)));
            !leads_out && (is_kept || !looks_secret(&name))
        })
    }
}

fn looks_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let mut words = name.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| SECRET_WORDS.contains(&word))
        && !NO_SECRETS.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case("ANTHROPIC_API_KEY", true)]
    #[case("KIRO_API_KEY2", true)]
    #[case("openai_apikey", true)]
    #[case("HF_TOKEN", true)]
    #[case("AWS_PROFILE", true)]
    #[case("GOOGLE_APPLICATION_CREDENTIALS", true)]
    #[case("ANTHROPIC_CUSTOM_HEADERS", true)]
    #[case("OMP_AUTH_BROKER_URL", true)]
    #[case("PI_PROXY_OPENAI", true)]
    #[case("NOLI_BRIDGE_TOKEN", false)]
    #[case("GIT_CONFIG_KEY_0", false)]
    #[case("GIT_AUTHOR_NAME", false)]
    #[case("MAX_TOKENS", false)]
    #[case("PATH", false)]
    fn a_credential_is_known_by_its_name(#[case] name: &str, #[case] secret: bool) {
        assert_eq!(super::looks_secret(name), secret);
    }
}
