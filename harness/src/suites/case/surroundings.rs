//! Where steps are played: in a check's sandbox, or beside a test's fixture.

use std::io;
use std::path::PathBuf;

use fake_omp::shared::scenario::Scenario;
use serde_json::Value;

use crate::host::process::TimedOut;
use crate::host::sandbox::Sandbox;

/// What a step needs beside omp. [`Sandbox`] says what each method does.
pub(crate) trait Surroundings {
    fn hear(&self, command: &Value);
    fn client_command(&self, command: &str) -> Result<String, String>;
    async fn held(&self, gate: &str) -> Result<(), TimedOut>;
    fn release(&self, gate: &str) -> io::Result<()>;
    fn scenario(&self) -> Scenario;
    fn cwd(&self) -> PathBuf;
}

impl Surroundings for Sandbox {
    fn hear(&self, command: &Value) {
        Sandbox::hear(self, command);
    }

    fn client_command(&self, command: &str) -> Result<String, String> {
        Sandbox::client_command(self, command)
    }

    async fn held(&self, gate: &str) -> Result<(), TimedOut> {
        Sandbox::held(self, gate).await
    }

    fn release(&self, gate: &str) -> io::Result<()> {
        Sandbox::release(self, gate)
    }

    fn scenario(&self) -> Scenario {
        self.model().scenario()
    }

    fn cwd(&self) -> PathBuf {
        self.path("work")
    }
}
