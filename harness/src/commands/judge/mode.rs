//! The ways in which a driver can speak to omp.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Mode {
    Text,
    Json,
    Rpc,
    Acp,
}

impl Mode {
    pub(super) const ALL: [Self; 4] = [Self::Text, Self::Json, Self::Rpc, Self::Acp];

    /// The mode that omp's arguments name. There is none in a probe, such as `--version`.
    pub(super) fn named_by(argv: &[String]) -> Option<Self> {
        let options = argv.split(|word| word == "--").next().unwrap_or_default();
        let has = |words: &[&str]| options.iter().any(|word| words.contains(&word.as_str()));
        let named = (options.iter().enumerate().rev()).find_map(|(at, word)| {
            let value = match word.strip_prefix("--mode")? {
                "" => options.get(at + 1)?,
                rest => rest.strip_prefix('=')?,
            };
            let value = if value == "rpc-ui" { "rpc" } else { value };
            Self::ALL.into_iter().find(|mode| mode.key() == value)
        });
        named
            .or(has(&["-p", "--print"]).then_some(Self::Text))
            .or(has(&["acp"]).then_some(Self::Acp))
    }

    /// As `--mode`, reports and files spell it.
    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Json => "json",
            Self::Rpc => "rpc",
            Self::Acp => "acp",
        }
    }

    /// Whether omp stays and waits for commands.
    pub(super) fn is_interactive(self) -> bool {
        matches!(self, Self::Rpc | Self::Acp)
    }

    /// Whether this output of omp's holds the end of a turn.
    pub(super) fn ends_a_turn(self, printed: &str) -> bool {
        match self {
            // Nothing is printed earlier, so a driver has no cause to leave earlier.
            Self::Text => true,
            Self::Json | Self::Rpc => {
                printed.contains(r#""isTerminal":true"#) || printed.contains("session_settled")
            }
            Self::Acp => printed.contains(r#""stopReason""#),
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text => f.write_str("text mode"),
            _ => write!(f, "{} mode", self.key().to_uppercase()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("-p acp", Some(Mode::Text))]
    #[case("-p --mode=jsonl", Some(Mode::Text))]
    #[case("--print -- --mode=json", Some(Mode::Text))]
    #[case("--mode rpc --model m --mode=json", Some(Mode::Json))]
    #[case("--mode rpc-ui", Some(Mode::Rpc))]
    #[case("--model m acp", Some(Mode::Acp))]
    #[case("--mode=acp", Some(Mode::Acp))]
    #[case("models --json", None)]
    #[case("--version", None)]
    fn the_mode_is_read_from_the_arguments(#[case] line: &str, #[case] mode: Option<Mode>) {
        assert_eq!(Mode::named_by(&shlex::split(line).unwrap()), mode);
    }
}
