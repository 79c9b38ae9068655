//! The check of a user's own extension: it loads, offers what it did, and throws nothing in a turn.

use std::io;
use std::path::Path;

use super::case::CaseFile;
use crate::alarm::baseline::OWN_SCENARIOS;
use crate::alarm::check::{Check, Context};
use crate::alarm::observation::Read;
use crate::alarm::observation::catalogue::{CATALOGUE, listed};
use crate::client::ensure;
use crate::host::sandbox::Calls;
use crate::suites::case::{Connection, Launch, converse};

const SCENARIO: &str = r#"
reply = [{ tool = { name = "bash", args.command = "echo hi", result = "hi\n" } }, { text = "Done.", repeat = true }]
run = [{ modes = ["rpc"], expect.no_frames = [{ type = "extension_error" }] }]
"#;

/// omp has no frame for this, and goes on without the extension.
const FAILS_TO_LOAD: &str = "Failed to load extension";

/// The absolute path of an extension's file or package, since omp runs in a sandbox.
pub(crate) fn locate(path: &Path) -> io::Result<String> {
    let problem = |why| io::Error::other(format!("extension {}: {why}", path.display()));
    let whole = dunce::canonicalize(path).map_err(|error| problem(error.to_string()))?;
    let text = whole.into_os_string().into_string();
    text.map_err(|_| problem("its path is not UTF-8".into()))
}

pub(crate) fn check(extensions: &[String]) -> io::Result<Check> {
    let calls = Calls::Staged { workspace: "work" };
    let file = CaseFile::parse("extensions", SCENARIO, calls)?.loading(extensions);
    let name = format!("{OWN_SCENARIOS}(extensions)");
    let shows = "your extensions load, and throw nothing in a turn with a tool";
    Ok(Check::new(&name, shows, async move |cx: &Context| {
        let (sandbox, run) = (file.sandbox(cx).await?, &file.scenario.runs[0]);
        let launch = Launch::of(run, run.modes[0], "");
        let mut omp = launch.connect(cx, &sandbox).await?;
        let play = async {
            omp.first_session(&launch).await?;
            let mut commands = commands_of(&omp);
            commands.retain(|command| command["source"] == "extension");
            cx.stream(CATALOGUE, Read::from(commands));
            converse(cx, &mut omp, &sandbox, run, true).await
        };
        let outcome = play.await;
        let outcome = omp.conclude(cx, outcome).await;
        let stderr = cx.stderr();
        let failure = stderr.lines().find(|line| line.contains(FAILS_TO_LOAD));
        ensure(
            failure.is_none(),
            "each extension to load",
            failure.unwrap_or_default(),
        )?;
        file.judge_unplayed(cx, &sandbox, outcome)
    }))
}

fn commands_of(omp: &Connection) -> Vec<serde_json::Value> {
    let mut lists = omp
        .frames()
        .iter()
        .filter_map(|frame| frame.get("commands"));
    lists
        .next_back()
        .map_or_else(Vec::new, |list| listed("command", list, "name"))
}
