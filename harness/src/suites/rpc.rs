//! The `rpc`, `bridge` and `smoke` suites: the same steps on the fake and on real omp.
//!
//! - They read raw JSON against the published schemas, and use none of the bridge's types.
//! - A case waits for a frame or a gate, and observes only what is the same in every run.

mod bridged;
mod client;
mod commands;
mod control;
mod conversations;
pub(crate) mod generated;
mod history;
mod hooks;
mod later_omp;
mod loading;
pub(crate) mod omp;
mod omp_client;
mod output;
mod rest;
mod reused;
mod rpc;
pub(crate) mod sequence;
mod sidecar;
mod smoke;
mod socket;
mod tap;
pub(crate) mod values;
mod wrapper;

use std::io;

use crate::alarm::check::Check;

/// The case without which no other in RPC mode shows anything.
const STARTS: &str = "rpc/ready";

pub(crate) fn checks() -> io::Result<Vec<Check>> {
    let mut rest = vec![commands::check()];
    rest.extend(conversations::checks()?);
    rest.push(control::check());
    rest.extend(sidecar::checks());
    rest.extend(loading::checks());
    rest.extend(hooks::checks());
    rest.push(history::check());
    rest.push(later_omp::check());
    rest.push(smoke::check());
    let mut checks = vec![rpc::check(), omp_client::check()];
    checks.extend(rest.into_iter().map(|check| check.needing(STARTS)));
    Ok(checks)
}
