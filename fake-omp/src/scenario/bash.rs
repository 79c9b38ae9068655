//! The results of the commands that an RPC client has omp run.

use schemars::JsonSchema;
use serde::Deserialize;

/// What the RPC command `bash` gives on the fake. Real omp runs the command.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Bash {
    /// The command, exactly as the client sends it.
    pub command: String,
    /// Its stdout and stderr.
    #[serde(default)]
    pub result: String,
    /// Its exit code.
    #[serde(default)]
    pub exit_code: u8,
    /// How long it takes, unless `abort_bash` comes first.
    #[serde(default)]
    pub takes_ms: u64,
}
