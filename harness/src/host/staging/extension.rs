//! Giving one launch of omp the extension, and an RPC client's commands their harmless form.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;
use std::{fs, io};

use fake_omp::shared::argv::{CommandLine, Mode};
use fake_omp::shared::release::{is_known, is_tool_of_omp};
use fake_omp::shared::scenario::{Bash, Scenario, Tool};
use fake_omp::shared::staging::{harmless_command, needs_staging};
use serde_json::json;

use super::ENDPOINT;

const SOURCES: [(&str, &str); 4] = [
    ("index.ts", include_str!("../../../js/stager/index.ts")),
    ("orders.ts", include_str!("../../../js/stager/orders.ts")),
    (
        "outcomes.ts",
        include_str!("../../../js/stager/outcomes.ts"),
    ),
    (
        "sessions.ts",
        include_str!("../../../js/stager/sessions.ts"),
    ),
];

/// `argv`, with the extension added if the scenario has a call to stage. Its files go in `folder`.
pub(crate) fn with_extension(
    argv: &[OsString],
    version: &str,
    scenario: &Scenario,
    folder: &Path,
    model: SocketAddr,
) -> io::Result<Vec<OsString>> {
    let line = CommandLine::of_version(argv, version);
    let name = |call: &Tool| match call.name.to_lowercase().as_str() {
        "apply_patch" => "edit".into(),
        own if is_tool_of_omp(own) => own.to_owned(),
        _ => call.name.clone(),
    };
    let calls = || scenario.every_call();
    let to_stage = calls().filter(|call| needs_staging(call, is_known(version)));
    let watched: BTreeSet<String> = to_stage.map(name).collect();
    let is_rpc = matches!(line.mode, Mode::Rpc | Mode::RpcUi);
    let commands: BTreeMap<String, &str> = scenario
        .bash
        .iter()
        .enumerate()
        .filter(|(_, bash)| is_rpc && !bash.run)
        .map(|(place, bash)| (harmless(place, bash), bash.command.as_str()))
        .collect();
    // From 19.2 `--no-tools` is refused beside an extension, so ours must not be the first.
    let has_extensions = line.has(&["extension", "hook", "trusted-extension"]);
    let is_allowed = line.runs_a_session() && (has_extensions || !line.has(&["no-tools"]));
    let mut argv = argv.to_vec();
    if !is_allowed || (watched.is_empty() && commands.is_empty()) {
        return Ok(argv);
    }
    let is_listed = |name: &str| match line.value("tools") {
        Some(list) => list.split(',').any(|listed| listed.trim() == name),
        None => !line.has(&["no-tools"]),
    };
    let made_up = calls().filter(|call| call.result.is_some() && !call.run);
    let made_up = made_up
        .map(name)
        .filter(|name| !is_tool_of_omp(name) && is_listed(name));
    let settings = json!({
        "url": format!("http://{model}{ENDPOINT}"),
        "unwatched": calls().map(name).filter(|it| !watched.contains(it)).collect::<BTreeSet<_>>(),
        "watched": watched,
        "madeUp": made_up.collect::<BTreeSet<_>>(),
        "commands": commands,
    });
    fs::create_dir_all(folder)?;
    fs::write(folder.join("settings.json"), settings.to_string())?;
    for (name, text) in SOURCES {
        fs::write(folder.join(name), text)?;
    }
    // omp takes no other extension beside trusted ones.
    let flag = if line.has(&["trusted-extension"]) {
        "--trusted-extension"
    } else {
        "--extension"
    };
    let added = [flag.into(), folder.join(SOURCES[0].0).into()];
    argv.splice(line.end_of_flags..line.end_of_flags, added);
    Ok(argv)
}

/// What omp is sent in place of the command of an RPC client's `bash`. The error is a refusal.
pub(crate) fn client_command(scenario: &Scenario, command: &str) -> Result<String, String> {
    let mut scripted = scenario.bash.iter().enumerate();
    match scripted.find(|(_, bash)| bash.command == command) {
        Some((_, bash)) if bash.run => Ok(command.into()),
        Some((place, bash)) => Ok(harmless(place, bash)),
        None => Err(format!(
            "the client's command {command:?} was not run, since no `[[bash]]` of the scenario names it"
        )),
    }
}

/// The comment tells apart two that give the same outcome.
fn harmless(place: usize, bash: &Bash) -> String {
    let command = harmless_command(&bash.result, bash.exit_code, bash.takes_ms);
    format!("{command} # [[bash]] {}", place + 1)
}
