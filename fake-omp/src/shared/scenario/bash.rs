//! The results of the commands that an RPC client has omp run.

use schemars::JsonSchema;
use serde::Deserialize;

/// The outcome of a command that an RPC client sends with `bash`. The command itself is not run.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Bash {
    /// The command, exactly as the client sends it.
    pub command: String,
    /// Real omp runs the command after all. The fake refuses it.
    #[serde(default)]
    pub run: bool,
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
