//! The proof that omp's own `RpcClient` can drive the fake.

use std::fs;
use std::path::PathBuf;

use ompkit_protocol::json;
use serde_json::{Value, json};

use super::CASES;
use crate::alarm::baseline::is_shipped;
use crate::alarm::check::{Check, Context};
use crate::alarm::report::excerpt;
use crate::client::{NoPass, Outcome, ensure, expect};
use crate::host::process::Exit;

const GREETING: &str = "こんにちは, world.";

const SCRIPT: &str = include_str!("../../../js/rpc-client.ts");

/// Where the client lies in omp's npm package.
const CLIENT: &str = "src/modes/rpc/rpc-client.ts";

pub(super) fn check() -> Check {
    let summary = "omp's own RpcClient can drive the fake";
    Check::new("rpc/omp-client", summary, async |cx: &Context| {
        drive(cx)
            .await
            .map_err(|stop| blame_fake(stop, &cx.target.version))
    })
}

/// Turns a failure that is the fake's into no verdict on omp. Only where the fake claims to play
/// that release is it an error of ours.
fn blame_fake(stop: NoPass, release: &str) -> NoPass {
    let reason = format!(
        "the fake's fault, not omp's: {}",
        excerpt(&stop.to_string())
    );
    if !stop.is_failure() {
        stop
    } else if is_shipped(release) {
        NoPass::could_not_run(reason)
    } else {
        NoPass::skipped(format!(
            "the fake has no profile of {release}, so it is {reason}"
        ))
    }
}

fn client(cx: &Context) -> Outcome<PathBuf> {
    let program = cx.target.program.canonicalize()?;
    // The program is `dist/cli.js` in the package.
    let found = program.ancestors().nth(2).map(|root| root.join(CLIENT));
    let client = found.filter(|file| file.is_file()).ok_or_else(|| {
        NoPass::skipped("the client is in omp's npm package; use --omp-version to get one")
    })?;
    // 17.3.5 has no such option.
    if fs::read_to_string(&client)?.contains("command?:") {
        Ok(client)
    } else {
        Err(NoPass::skipped(
            "this release's client starts only omp itself",
        ))
    }
}

async fn drive(cx: &Context) -> Outcome {
    let client = client(cx)?;
    let sandbox = cx.sandbox(CASES).await?;
    sandbox.release("child")?;
    let script = sandbox.path("rpc-client.ts");
    fs::write(&script, SCRIPT)?;
    let mut command = sandbox.command("bun");
    command.args([&script, &client, &cx.target.ompkit]);
    command
        .arg("fake-omp")
        .env("FAKE_OMP_VERSION", &cx.target.version);
    let output = cx.spawn(&sandbox, command)?.finish().await;
    let exit = output.exit?;
    ensure(exit == Exit::Code(0), "the client to finish", exit)?;
    let seen: Value = json::parse(&output.stdout)
        .map_err(|_| NoPass::failed("a report", String::from_utf8_lossy(&output.stdout)))?;
    let expected = json!({
        "text": GREETING,
        "lastEvent": "agent_end",
        "roles": ["user", "assistant"],
        "child": "Alpha completed",
        "newSession": true,
        "switchedBack": true,
    });
    expect("a report", &seen, expected)
}
