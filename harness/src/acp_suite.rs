//! The `acp` suite: omp as an agent of the Agent Client Protocol.

use std::io;

use crate::check::Check;

pub(crate) fn checks() -> io::Result<Vec<Check>> {
    Ok(Vec::new())
}
