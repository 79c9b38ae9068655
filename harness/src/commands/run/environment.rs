//! A call's environment, and which of it real omp may see.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use fake_omp::shared::origin::{self, KEEP_VARIABLE};

/// The variables that set a call up.
pub(super) const SETTING_VARIABLES: &[&str] = &[
    "FAKE_OMP_SCENARIO",
    "FAKE_OMP_FAULT",
    "FAKE_OMP_REPLAY",
    "FAKE_OMP_VERSION",
    "FAKE_OMP_JOURNAL",
    fake_omp::shared::journal::WITH_VARIABLE,
    "FAKE_OMP_SEED",
    "FAKE_OMP_HOME",
    "FAKE_OMP_GATES",
    "FAKE_OMP_TRACE",
    "FAKE_OMP_IGNORE_EXTENSIONS",
    fake_omp::shared::workspace::VARIABLE,
    KEEP_VARIABLE,
    ALLOW_HOSTS,
];

/// Hosts that omp may reach, as in `NO_PROXY`.
pub(super) const ALLOW_HOSTS: &str = "OMPKIT_ALLOW_HOSTS";

/// These lead omp to a user's own settings and sessions, so the command does not inherit them.
pub(super) const OWN_CONFIGURATION: &[&str] = &[
    "PI_CODING_AGENT_DIR",
    "PI_CODING_AGENT_SESSION_DIR",
    "PI_CONFIG_FILES",
];

/// These would lead omp out of the home that is made for it, whoever sets them: to other folders, to
/// the user's daemon, or to their keychain.
const REDIRECTIONS: &[&str] = &[
    "DBUS_SESSION_BUS_ADDRESS",
    "OMP_DAEMON_DIR",
    "OMP_DAEMON_TCP",
    "PI_CONFIG_DIR",
    "PI_PROFILE",
    "OMP_PROFILE",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "XDG_STATE_HOME",
];

/// The words by which variables name a provider. A new one is caught by `API_KEY` or `OAUTH_TOKEN`.
const PROVIDERS: &str = "ABLIT ANTHROPIC AWS AZURE BEDROCK CLAUDE CLOUDSDK CODEX COPILOT CURSOR GEMINI \
    GITLAB GOOGLE HF HUGGINGFACE OLLAMA OPENAI OPENROUTER PERPLEXITY QWEN VERTEX XAI";

/// The words that make such a variable a key, or the way to one.
const KEY_WORDS: &str = "COOKIES CREDENTIALS HEADERS KEY PASSWORD PROFILE SECRET TOKEN";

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

    /// The paths in a variable that is written as `PATH` is.
    pub(super) fn paths(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        self.get(name).into_iter().flat_map(std::env::split_paths)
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

    /// Less what was there when the run or the test process started.
    pub(super) fn without_the_users(mut self) -> Self {
        self.0
            .retain(|name, value| !origin::is_the_users(name, value));
        self
    }

    /// Takes out providers' keys and what leads out of the sandbox, such as into `forbidden`. Gives the
    /// names that a test might miss.
    pub(super) fn confine(&mut self, forbidden: Option<&Path>) -> Vec<String> {
        let keep = self.get(KEEP_VARIABLE).unwrap_or_default().to_owned();
        let is_dropped = |name: &OsString, value: &mut OsString| {
            let name = name.to_string_lossy();
            let is_forbidden = forbidden.is_some_and(|it| Path::new(value).starts_with(it));
            let leads_out = REDIRECTIONS.contains(&&*name) || (name != "PATH" && is_forbidden);
            let reaches_a_provider = is_providers_key(&name) || is_proxy(&name);
            leads_out || (reaches_a_provider && !origin::is_kept(&name, &keep))
        };
        let dropped = self.0.extract_if(.., is_dropped);
        let names = dropped.map(|(name, _)| name.to_string_lossy().into_owned());
        names.filter(|name| !name.starts_with("XDG_")).collect()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }
}

fn has_word(name: &str, words: &str) -> bool {
    let mut own = name.split(|c: char| !c.is_ascii_alphabetic());
    own.any(|own| words.split(' ').any(|word| word.eq_ignore_ascii_case(own)))
}

fn is_providers_key(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    let forms = ["API_KEY", "APIKEY", "OAUTH_TOKEN", "_AUTH_BROKER_"];
    forms.iter().any(|form| upper.contains(form))
        || (has_word(name, PROVIDERS) && has_word(name, KEY_WORDS))
}

/// A key, or anything else that says how a provider is reached.
pub(super) fn is_of_a_provider(name: &str) -> bool {
    is_providers_key(name) || has_word(name, PROVIDERS)
}

/// omp prefers a provider's own proxy to the one that we set.
pub(super) fn is_proxy(name: &str) -> bool {
    name.starts_with("PI_PROXY") || name.starts_with("OMP_PROXY")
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
    #[case("NOLI_BRIDGE_TOKEN", false)]
    #[case("MY_APP_TOKEN", false)]
    #[case("PGPASSWORD", false)]
    #[case("CLAUDE_PROJECT_DIR", false)]
    fn a_providers_key_is_known_by_its_name(#[case] name: &str, #[case] is_key: bool) {
        assert_eq!(super::is_providers_key(name), is_key);
    }
}
