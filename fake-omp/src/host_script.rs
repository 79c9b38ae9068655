//! The `[host]` table of a scenario.

/// What only the fake can do in RPC mode.
#[derive(Debug, Clone, Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HostScript {}
