//! The `commands` suite: the cases in `cases/commands.toml`, and then a look at the disk.

use std::io;

use fake_omp::shared::scenario::RunMode;

use super::case::{CaseFile, Connection, Launch, Reused};
use crate::alarm::check::{Check, Context};
use crate::alarm::observation::disk::Snapshot;
use crate::client::{Outcome, ensure};
use crate::host::process::Exit;
use crate::host::sandbox::{Calls, Sandbox};

const SUITE: &str = "commands";
const DISK: &str = "commands/disk";

pub(super) fn check() -> io::Result<Check> {
    let file = CaseFile::parse(SUITE, include_str!("cases/commands.toml"), Calls::Run)?;
    let mut cases = file.cases(SUITE);
    let summary = "omp exits 0 after all of them, and what they did to its files is observed";
    cases.push((DISK.into(), summary.into()));
    Ok(Check::group(&cases, async move |cx: &Context| {
        play(cx, &file).await
    }))
}

async fn play(cx: &Context, file: &CaseFile) -> Outcome {
    let mut omp = Reused::new(file.sandbox(cx).await?);
    let disk = Snapshot::take(&omp.sandbox.path(""))?;
    let wanted = |name: &str| cx.wants(DISK) || cx.wants(name);
    file.play_each(cx, &mut omp, SUITE, wanted).await;
    if cx.wants(DISK) {
        cx.forget_stderr();
        let close = async |connection: &mut Connection, _: &Sandbox| {
            let (exit, _) = connection.close().await?;
            ensure(exit == Exit::Code(0), "exit 0 once stdin is closed", exit)
        };
        let launch = Launch::new(RunMode::Rpc, &["--mode", "rpc"]);
        let ended = omp.case(cx, &launch, close).await;
        // The other suites read sessions, and here they would be numbered by what a release can do.
        let disk = disk.without(|path| path.ends_with(".jsonl") || path.ends_with(".html"));
        cx.done(DISK, ended.and(cx.disk(&disk)));
    }
    Ok(())
}
