//! The `rpc`, `bridge` and `smoke` suites: the same steps on the fake and on real omp.
//!
//! - They read raw JSON against the published schemas, and use none of the bridge's types.
//! - A case waits for a frame or a gate, and observes only what is the same in every run.

mod bridged;
mod client;
mod control;
mod hooks;
mod later_omp;
mod loading;
mod omp;
mod omp_client;
mod output;
mod rpc;
mod sequence;
mod sidecar;
mod smoke;
mod tap;
mod values;
mod wrapper;

use crate::check::Check;

pub(crate) fn checks() -> Vec<Check> {
    let mut checks = vec![rpc::check(), omp_client::check(), control::check()];
    checks.extend(sidecar::checks());
    checks.extend(loading::checks());
    checks.extend(hooks::checks());
    checks.push(later_omp::check());
    checks.push(smoke::check());
    checks
}
