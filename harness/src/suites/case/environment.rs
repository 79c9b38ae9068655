//! Where steps are played: in a check's sandbox, or beside a test's fixture.

use std::path::PathBuf;
use std::time::Duration;

use fake_omp::shared::scenario::Scenario;
use serde_json::Value;

use super::files::Folders;
use crate::host::gates::Gates;
use crate::host::sandbox::Sandbox;

/// What a step needs beside omp.
pub(crate) trait StepEnvironment {
    fn scenario(&self) -> Scenario;
    fn gates(&self) -> &Gates;
    /// How long a reply may take to reach its gate.
    fn limit(&self) -> Duration;
    fn cwd(&self) -> PathBuf;
    /// omp's home, where the steps may look into it.
    fn home(&self) -> Option<PathBuf>;

    fn folders(&self, cwd: PathBuf) -> Folders {
        let home = self.home();
        Folders { cwd, home }
    }

    /// Takes note of a command that the client is about to send.
    fn hear(&self, _command: &Value) {}

    /// What the client is to send for this command of `bash`, or why it cannot be played.
    fn client_command(&self, command: &str) -> Result<String, String> {
        Ok(command.into())
    }

    /// Whether it is the client that keeps a `bash` command from being carried out.
    fn client_stages(&self) -> bool {
        false
    }
}

impl StepEnvironment for Sandbox {
    fn scenario(&self) -> Scenario {
        self.model().scenario()
    }

    fn gates(&self) -> &Gates {
        &self.gates
    }

    fn limit(&self) -> Duration {
        self.limit
    }

    fn cwd(&self) -> PathBuf {
        self.path("work")
    }

    fn home(&self) -> Option<PathBuf> {
        Some(self.path("home"))
    }

    fn hear(&self, command: &Value) {
        Sandbox::hear(self, command);
    }

    fn client_command(&self, command: &str) -> Result<String, String> {
        Sandbox::client_command(self, command)
    }

    fn client_stages(&self) -> bool {
        self.is_staged
    }
}
