//! Stages a `[host]` table on any target. The fake plays the table itself. It runs no TypeScript,
//! so in real omp a wrapper extension plays it, and the bridge's extension meets it too.

use std::fs;

use ompkit_protocol::file::{self, Mode};
use serde_json::{Value, json};

use super::bridged::{BridgeSandbox, BridgedOmp};
use crate::alarm::check::Context;
use crate::client::Outcome;

const MODULES: [(&str, &str); 4] = [
    ("wrapper.ts", include_str!("../../../js/wrapper.ts")),
    ("staging.ts", include_str!("../../../js/staging.ts")),
    ("later-omp.ts", include_str!("../../../js/later-omp.ts")),
    ("worker.ts", include_str!("../../../js/worker.ts")),
];

/// A sandbox whose omp starts with `host`, and has a `ctx.agent` or not.
pub(super) async fn sandbox(
    cx: &Context,
    scenario: &str,
    host: Value,
    ctx_agent: bool,
) -> Outcome<BridgeSandbox> {
    // Booleans, strings and lists of them are written alike in JSON and TOML.
    let keys = host.as_object().into_iter().flatten();
    let table: String = keys
        .map(|(key, value)| format!("{key} = {value}\n"))
        .collect();
    let stage = BridgeSandbox::new(cx, &format!("{scenario}\n[host]\n{table}")).await?;
    for (name, source) in MODULES {
        fs::write(stage.extension.join(name), source)?;
    }
    stage.edit_package(|package| package["omp"]["extensions"] = json!(["./wrapper.ts"]))?;
    write_faults(&stage, host, ctx_agent)?;
    Ok(stage)
}

/// Replaces the table while omp runs.
pub(super) async fn inject(cx: &Context, run: &mut BridgedOmp, host: Value) -> Outcome {
    if cx.target.fake {
        let command = json!({"type": "fake_host", "host": host});
        return run.omp.call(command).await.map(drop);
    }
    write_faults(&run.stage, host, true)
}

fn write_faults(stage: &BridgeSandbox, mut faults: Value, ctx_agent: bool) -> Outcome {
    faults["ctxAgent"] = ctx_agent.into();
    faults["gates"] = stage.sandbox.path("gates").to_string_lossy().into();
    // omp may be reading it.
    let path = stage.extension.join("faults.json");
    Ok(file::replace(
        &path,
        faults.to_string().as_bytes(),
        Mode::Readable,
    )?)
}
