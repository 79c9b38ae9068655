//! The cases of the alarm. A case is data, in `cases/`, or else a Rust function.

mod acp;
mod bridge;
mod case;
mod commands;
mod conversations;
mod flags;
pub mod generate;
mod print;
mod reused;
mod rpc;
pub(crate) mod scenarios;
mod sequence;
mod staging;
mod subcommands;

use std::io;

use crate::alarm::check::Check;
use crate::host::sandbox::Calls;
use case::CaseFile;

/// The files of the `details` suite. Those of one file share a scenario and, where they can, a process.
const DETAILS: [(&str, &str); 4] = [
    ("rpc.toml", include_str!("suites/cases/rpc.toml")),
    (
        "providers.toml",
        include_str!("suites/cases/providers.toml"),
    ),
    ("acp.toml", include_str!("suites/cases/acp.toml")),
    (
        "command-line.toml",
        include_str!("suites/cases/command-line.toml"),
    ),
];

/// Every built-in check, in the order of the report.
pub(crate) fn all() -> io::Result<Vec<Check>> {
    let mut all = print::checks()?;
    all.extend(scenarios::fidelity()?);
    all.extend(flags::checks());
    all.extend(subcommands::checks());
    all.extend(rpc::checks());
    let mut in_rpc_mode = vec![commands::check()?];
    in_rpc_mode.extend(conversations::checks()?);
    in_rpc_mode.extend(bridge::checks());
    all.extend(in_rpc_mode.into_iter().map(|it| it.needing(rpc::STARTS)));
    all.push(acp::check());
    all.extend(staging::checks()?);
    for (origin, text) in DETAILS {
        all.push(CaseFile::parse(origin, text, Calls::Run)?.each_run("details"));
    }
    Ok(all)
}
