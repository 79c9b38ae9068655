//! The `subcommands` suite: the cases in `cases/subcommands.toml`, whose output is no stream of events.

use std::io;
use std::rc::Rc;

use fake_omp::shared::scenario::Invocation;
use serde_json::Value;

use super::case::{CaseFile, meets};
use crate::alarm::check::{Check, Context, quick_start};
use crate::alarm::observation::catalogue::{self, CATALOGUE};
use crate::alarm::observation::{read, read_stderr};
use crate::client::print::Turn;
use crate::client::{NoPass, Outcome};
use crate::host::sandbox::Calls;

const SUITE: &str = "subcommands";

pub(super) fn checks() -> io::Result<Vec<Check>> {
    let text = include_str!("cases/subcommands.toml");
    let file = Rc::new(CaseFile::parse(SUITE, text, Calls::Run)?);
    let check = |(name, run): (String, &Invocation)| {
        let (file, run) = (Rc::clone(&file), run.clone());
        Check::new(&name, &run.shows.clone(), async move |cx: &Context| {
            play(cx, &file, &run).await
        })
    };
    Ok(file.named_runs(SUITE).map(check).collect())
}

async fn play(cx: &Context, file: &CaseFile, run: &Invocation) -> Outcome {
    let (sandbox, argv) = (file.sandbox(cx).await?, run.argv(""));
    let disk = file.disk(&sandbox)?;
    let turn = Turn::run(cx, &sandbox, sandbox.launch(&argv)?, "").await?;
    cx.fact("ends with", turn.exit);
    cx.stream("stderr", read_stderr(&turn.stderr));
    cx.disk(&disk)?;
    let observed = observe_stdout(cx, &argv, &turn.stdout);
    // Only what omp says of a failure is its own wording.
    let failing = Some(cx).filter(|_| run.expect.exit != Some(0));
    meets(failing, &turn, &run.expect).and(observed)
}

fn observe_stdout(cx: &Context, argv: &[String], stdout: &[u8]) -> Outcome {
    let document = || {
        serde_json::from_slice::<Value>(stdout).map_err(|error| {
            let got = format!("{error}\n{}", String::from_utf8_lossy(stdout));
            NoPass::failed("one JSON document", got)
        })
    };
    match argv.join(" ").as_str() {
        // It says again what the next one gives as JSON.
        "config list" => {}
        "config list --json" => {
            let mut settings = document()?;
            if let Some(Value::Object(ours)) = settings.get_mut(quick_start::SETTING) {
                ours.shift_remove("value");
            }
            cx.stream(CATALOGUE, catalogue::keyed("setting", &settings));
        }
        line if line.ends_with("--json") => cx.stream("stdout", vec![document()?]),
        _ => cx.stream("stdout", read(stdout)),
    }
    Ok(())
}
