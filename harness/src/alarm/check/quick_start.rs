//! Spares real omp a third of its start, which a full run makes some two hundred times.

use std::io;

use crate::host::sandbox::Sandbox;

/// omp builds a list of models for each provider that is not turned off. The sandbox keeps it off the
/// network either way, so one that is missing here costs only time.
const IDLE_PROVIDERS: &str = include_str!("idle-providers.txt");

/// The setting that this changes, which is therefore ours and not omp's.
pub(crate) const SETTING: &str = "disabledProviders";

/// Turns off each provider that `scenario` does not mention.
pub(super) fn prepare(sandbox: &Sandbox, scenario: &str) -> io::Result<()> {
    let idle = IDLE_PROVIDERS.split_whitespace();
    sandbox.configure(
        SETTING,
        idle.filter(|name| !scenario.contains(name)).collect(),
    )
}
