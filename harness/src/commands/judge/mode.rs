//! The ways in which a driver can speak to omp.

use std::fmt;

use fake_omp::shared::argv;
use fake_omp::shared::calls::LoggedCall;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum DriverMode {
    Text,
    Json,
    Rpc,
    Acp,
}

impl DriverMode {
    pub(super) const ALL: [Self; 4] = [Self::Text, Self::Json, Self::Rpc, Self::Acp];

    /// The mode of a call. There is none in a probe, such as `--version`.
    pub(super) fn of(call: &LoggedCall) -> Option<Self> {
        let line = &call.line;
        // With a prompt on a pipe, omp needs no `-p`.
        let is_turn = line.has(&["print", "mode"]) || !call.asked.is_empty();
        let mode = match line.mode {
            argv::Mode::Text => is_turn.then_some(Self::Text),
            argv::Mode::Json => Some(Self::Json),
            argv::Mode::Rpc | argv::Mode::RpcUi => Some(Self::Rpc),
            argv::Mode::Acp => Some(Self::Acp),
        };
        mode.filter(|_| line.runs_a_session())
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

impl fmt::Display for DriverMode {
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
    #[case("-p acp", Some(DriverMode::Acp))]
    #[case("-p --mode=jsonl", Some(DriverMode::Text))]
    #[case("--print -- --mode=json", Some(DriverMode::Text))]
    #[case("--mode rpc --model m --mode=json", Some(DriverMode::Json))]
    #[case("--mode rpc-ui", Some(DriverMode::Rpc))]
    #[case("--model m acp", Some(DriverMode::Acp))]
    #[case("--mode=acp", Some(DriverMode::Acp))]
    #[case("models --json", None)]
    #[case("--version", None)]
    fn the_mode_is_read_from_the_arguments(#[case] line: &str, #[case] mode: Option<DriverMode>) {
        let mut call = LoggedCall::default();
        call.line = argv::CommandLine::of_any_release(&shlex::split(line).unwrap());
        assert_eq!(DriverMode::of(&call), mode);
    }
}
