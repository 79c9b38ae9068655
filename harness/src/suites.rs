//! The cases of the alarm. A case is data, in `cases/`, or else a Rust function.

mod acp;
mod bridge;
pub(crate) mod case;
mod commands;
mod conversations;
mod flags;
pub mod generate;
mod print;
pub(crate) mod process;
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
const DETAILS: &[(&str, &str)] = &[
    (
        "abilities.toml",
        include_str!("suites/cases/abilities.toml"),
    ),
    (
        "known-models.toml",
        include_str!("suites/cases/known-models.toml"),
    ),
    ("slash.toml", include_str!("suites/cases/slash.toml")),
    ("children.toml", include_str!("suites/cases/children.toml")),
    ("fallback.toml", include_str!("suites/cases/fallback.toml")),
    ("rpc.toml", include_str!("suites/cases/rpc.toml")),
    (
        "providers.toml",
        include_str!("suites/cases/providers.toml"),
    ),
    (
        "surroundings.toml",
        include_str!("suites/cases/surroundings.toml"),
    ),
    ("acp.toml", include_str!("suites/cases/acp.toml")),
    (
        "command-line.toml",
        include_str!("suites/cases/command-line.toml"),
    ),
];

/// The files of the `tools` suite, whose calls mean what they do in a test.
const TOOLS: &[(&str, &str)] = &[
    ("tools.toml", include_str!("suites/cases/tools.toml")),
    ("edit.toml", include_str!("suites/cases/edit.toml")),
    ("ask.toml", include_str!("suites/cases/ask.toml")),
];

/// The cases of that suite that are a whole file, and so also show what is left on disk.
const WHOLE_DETAILS: &[(&str, &str)] = &[
    (
        "details/image-blob",
        include_str!("suites/cases/image-blob.toml"),
    ),
    (
        "details/job-retry",
        include_str!("suites/cases/job-retry.toml"),
    ),
    (
        "details/session-files",
        include_str!("suites/cases/sessions.toml"),
    ),
];

/// The built-in checks of at least the suites that are `wanted`, in the order of the report. Building
/// a suite of scenarios parses each of them.
pub(crate) fn all(wanted: impl Fn(&str) -> bool) -> io::Result<Vec<Check>> {
    let of = |suite: &str, checks: fn() -> io::Result<Vec<Check>>| {
        if wanted(suite) {
            checks()
        } else {
            Ok(Vec::new())
        }
    };
    let mut all = of("print", print::checks)?;
    all.extend(of("fidelity", scenarios::fidelity)?);
    all.extend(flags::checks());
    all.extend(subcommands::checks());
    all.extend(rpc::checks());
    let mut in_rpc_mode = of("commands", || Ok(vec![commands::check()?]))?;
    in_rpc_mode.extend(of("conversations", conversations::checks)?);
    in_rpc_mode.extend(bridge::checks());
    all.extend(in_rpc_mode.into_iter().map(|it| it.needing(rpc::STARTS)));
    all.push(acp::check());
    all.extend(of("staging", staging::checks)?);
    all.extend(of("process", process::checks)?);
    all.extend(of("details", scenarios::users_stream_rule)?);
    for (origin, text) in DETAILS.iter().filter(|_| wanted("details")) {
        all.push(CaseFile::parse(origin, text, Calls::Run)?.each_run("details"));
    }
    for (origin, text) in TOOLS.iter().filter(|_| wanted("tools")) {
        let calls = Calls::Staged { workspace: "work" };
        all.push(CaseFile::parse(origin, text, calls)?.each_run("tools"));
    }
    for (name, text) in WHOLE_DETAILS.iter().filter(|_| wanted("details")) {
        all.push(CaseFile::parse(name, text, Calls::Run)?.whole(name));
    }
    Ok(all)
}
