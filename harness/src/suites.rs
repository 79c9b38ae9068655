//! The cases of the alarm. A case is data, in `cases/`, or else a Rust function.

mod acp;
mod bridge;
pub(crate) mod case;
mod commands;
mod conversations;
pub(crate) mod extension;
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

use crate::alarm::check::{Check, scenario_value};
use crate::host::sandbox::Calls;
use case::CaseFile;

/// Each file of `suites/cases` by its name, with its text.
macro_rules! cases {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("suites/cases/", $name, ".toml")))),*]
    };
}

/// The files of the `details` suite. Those of one file share a scenario and, where they can, a process.
const DETAILS: &[(&str, &str)] = cases![
    "abilities",
    "known-models",
    "slash",
    "children",
    "fallback",
    "rpc",
    "providers",
    "surroundings",
    "acp",
    "command-line",
    "errors",
];

/// The cases of that suite that are a whole file, and so also show what is left on disk.
const WHOLE_DETAILS: &[(&str, &str)] = cases![
    "added-folders",
    "first-host-tools",
    "forked-session",
    "image-blob",
    "job-retry",
    "relative-sessions",
    "session-files",
    "unsaved-session"
];

/// The files of the `tools` suite, whose calls mean what they do in a test.
const TOOLS: &[(&str, &str)] = cases![
    "tools",
    "edit",
    "ask",
    "rebuilt-context",
    "prompts",
    "interruptions",
    "awaited-children"
];

const WORLD: &str = include_str!("suites/cases/world.toml");
const EXTENSIONS: &str = include_str!("suites/cases/extensions.toml");
const EVERY_HOOK: &str = include_str!("../js/every-hook.ts");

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
        all.push(CaseFile::parse(name, text, Calls::Run)?.whole(&format!("details/{name}")));
    }
    let on_real_omp = |suite: &str, text: &str| {
        let file = CaseFile::parse(suite, text, Calls::Run);
        file.map(|file| file.only_on_real_omp().each_run(suite))
    };
    if wanted("world") {
        all.push(on_real_omp("world", WORLD)?);
    }
    if wanted("extensions") {
        let mut scenario = scenario_value(EXTENSIONS);
        scenario["files"][".omp/extensions/every-hook.ts"] = EVERY_HOOK.into();
        all.push(on_real_omp("extensions", &scenario.to_string())?);
    }
    Ok(all)
}
