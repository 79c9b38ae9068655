//! The `rpc`, `bridge` and `smoke` suites.

use crate::check::Check;

pub(crate) fn checks() -> Vec<Check> {
    Vec::new()
}
