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
mod rpc;
pub(crate) mod scenarios;
mod sizes;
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

/// The files of the `details` suite. Each named run is a case, and those of one file share a scenario and,
/// where they can, a process. A file whose runs have no names is one case, which also shows what is left on disk.
const DETAILS: &[(&str, &str)] = cases![
    "abilities",
    "known-models",
    "slash",
    "children",
    "background-child",
    "fallback",
    "fallback-few-retries",
    "rpc",
    "rpc-runs",
    "rpc-endings",
    "providers",
    "surroundings",
    "folders",
    "other-folder",
    "project-files",
    "reminders",
    "acp",
    "acp-lines",
    "command-line",
    "probes",
    "errors",
    "windows-lines",
    "added-folders",
    "first-host-tools",
    "forked-session",
    "image-blob",
    "job-retry",
    "nested-children",
    "relative-sessions",
    "resumed-child-name",
    "resumed-model",
    "retries-turned-on",
    "session-files",
    "unsaved-session",
];

/// Those of the `tools` suite, whose calls mean what they do in a test.
const TOOLS: &[(&str, &str)] = cases![
    "tools",
    "tool-choice",
    "edit",
    "ask",
    "rebuilt-context",
    "prompts",
    "interruptions",
    "awaited-children",
    "unsaved-replies",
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
    all.extend(of("flags", flags::checks)?);
    all.extend(of("subcommands", subcommands::checks)?);
    all.extend(of("rpc", rpc::checks)?);
    let mut in_rpc_mode = of("commands", || Ok(vec![commands::check()?]))?;
    in_rpc_mode.extend(of("conversations", conversations::checks)?);
    in_rpc_mode.extend(bridge::checks());
    all.extend(in_rpc_mode.into_iter().map(|it| it.needing(rpc::STARTS)));
    all.extend(of("acp", acp::checks)?);
    all.extend(of("staging", staging::checks)?);
    all.extend(of("process", process::checks)?);
    all.extend(of("details", scenarios::users_stream_rule)?);
    all.extend(of("details", sizes::checks)?);
    let staged = Calls::Staged { workspace: "work" };
    for (suite, files, calls) in [("details", DETAILS, Calls::Run), ("tools", TOOLS, staged)] {
        for (name, text) in files.iter().filter(|_| wanted(suite)) {
            let file = CaseFile::parse(name, text, calls)?;
            all.push(if file.cases(suite).is_empty() {
                file.whole(&format!("{suite}/{name}"))
            } else {
                file.each_run(suite)
            });
        }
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
