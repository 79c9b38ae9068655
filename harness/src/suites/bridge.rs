//! The `bridge` and `smoke` suites: the same steps on the fake and on real omp with the extension.
//!
//! - They read raw JSON against the published schemas, and use none of the bridge's types.
//! - A case waits for a frame or a gate, and observes only what is the same in every run.

mod bridged;
mod control;
mod history;
mod hooks;
mod later_omp;
mod loading;
mod observer;
mod output;
mod sequence;
mod sidecar;
mod smoke;
mod tap;
mod wrapper;

use crate::alarm::check::Check;

pub(super) fn checks() -> Vec<Check> {
    let mut checks = vec![control::check()];
    checks.extend(sidecar::checks());
    checks.extend(loading::checks());
    checks.extend(hooks::checks());
    checks.extend([history::check(), later_omp::check(), smoke::check()]);
    checks
}
