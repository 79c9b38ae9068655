//! What both players use: the formats, the facts about omp's releases, and the logs of a call. Nothing
//! here knows of the fake itself.

pub mod argv;
pub mod calls;
pub mod catalogue;
pub(crate) mod clock;
pub mod dotenv;
pub(crate) mod environment;
pub(crate) mod exit;
pub(crate) mod files;
pub(crate) mod gates;
pub mod host_script;
pub mod journal;
pub mod json;
pub(crate) mod language;
pub mod ledger;
pub mod mask;
pub mod notes;
pub mod omp_folder;
pub mod origin;
pub(crate) mod os;
pub mod recording;
pub mod release;
pub mod request;
pub mod scenario;
pub mod staging;
pub mod stand_in;
pub mod summary;
pub mod test_name;
pub mod tools;
pub mod trace;
pub mod words;
pub mod workspace;
