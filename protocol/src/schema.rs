//! The hand-written JSON Schemas (draft 2020-12), and validation against them.

/// One of the published schemas. Each describes a single line of its stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Schema {
    /// What `omp -p --mode=json` prints.
    OmpStream,
    /// What `omp --mode rpc` prints.
    OmpRpc,
    /// Protocol 1 on the bridge's socket.
    NoliBridge,
    /// The bridge's methods for a child's output and usage.
    NoliBridgeOutput,
    /// What the extension and the sidecar say to each other. Private to one release.
    HostLink,
    /// What `omp acp` prints.
    OmpAcp,
}

impl Schema {
    /// Every schema.
    pub const ALL: &[Self] = &[
        Self::OmpStream,
        Self::OmpRpc,
        Self::NoliBridge,
        Self::NoliBridgeOutput,
        Self::HostLink,
        Self::OmpAcp,
    ];

    /// The name under which it is published, and by which the other schemas refer to it.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::OmpStream => "omp-stream.schema.json",
            Self::OmpRpc => "omp-rpc.schema.json",
            Self::NoliBridge => "noli-bridge.schema.json",
            Self::NoliBridgeOutput => "noli-bridge-output.schema.json",
            Self::HostLink => "host-link.schema.json",
            Self::OmpAcp => "omp-acp.schema.json",
        }
    }

    /// The schema as JSON text.
    pub fn source(self) -> &'static str {
        match self {
            Self::OmpStream => include_str!("../omp-stream.schema.json"),
            Self::OmpRpc => include_str!("../omp-rpc.schema.json"),
            Self::NoliBridge => include_str!("../noli-bridge.schema.json"),
            Self::NoliBridgeOutput => include_str!("../noli-bridge-output.schema.json"),
            Self::HostLink => include_str!("../host-link.schema.json"),
            Self::OmpAcp => include_str!("../omp-acp.schema.json"),
        }
    }
}

#[cfg(feature = "validate")]
mod validate;
#[cfg(feature = "validate")]
pub use validate::Violation;
