//! The ends of a run's cases, before any comparison.

use crate::alarm::observation::Observation;
use crate::alarm::report::Case;

/// What one target did.
pub struct Results {
    pub(crate) label: String,
    pub(crate) version: String,
    pub(crate) fake: bool,
    pub(crate) cases: Vec<(Case, Observation)>,
    /// What the scripted model had to say, each thing once.
    pub(crate) remarks: Vec<String>,
}
