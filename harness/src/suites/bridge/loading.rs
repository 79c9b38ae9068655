//! The `bridge` suite's cases on the ways to load the extension and to give it its token.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::bridged::{BridgeSandbox, BridgedOmp, expect_disabled};
use super::control::{SCENARIO, expect_hidden_from_bash};
use super::sequence::Sequence;
use crate::alarm::check::{Check, Context};
use crate::client::rpc::RpcClient;
use crate::client::socket::set_mode;
use crate::client::{NoPass, Outcome, ensure};
use crate::host::process::Exit;

pub(super) fn checks() -> [Check; 3] {
    [
        Sequence::new()
            .case(
                "bridge/entry-file",
                "-e takes the package's src/index.ts",
                is_whole,
            )
            .case(
                "bridge/token-file",
                "the token file is read whole and removed, and its variable cleared",
                token_file,
            )
            .on(open_by_entry_file),
        Sequence::new()
            .case(
                "bridge/token-file-refused",
                "a token file that others can read is left alone, with a warning",
                token_file_refused,
            )
            .case(
                "bridge/plugin",
                "after omp plugin install the bridge needs no -e",
                plugin,
            )
            .on(open_as_plugin),
        Check::new(
            "bridge/no-token",
            "with a directory and no token the extension does nothing",
            no_token,
        ),
    ]
}

async fn no_token(cx: &Context) -> Outcome {
    let stage = BridgeSandbox::new(cx, SCENARIO).await?;
    let mut command = stage.command();
    command.arg("-e").arg(&stage.extension);
    let mut omp = stage.spawn(cx, command).await?;
    let stderr = omp.finish().await?.stderr;
    omp.account(cx)?;
    let notice = omp.frames.iter().find(|frame| frame["method"] == "notify");
    ensure(notice.is_none(), "no notice", json!(notice))?;
    ensure(!stderr.contains("Noli"), "no warning on stderr", stderr)?;
    ensure(!stage.dir().exists(), "no directory for the bridge", "one")
}

/// omp's command, with the stage's token in a file of this mode.
fn with_token_file(stage: &BridgeSandbox, mode: u32) -> Outcome<Command> {
    let file = stage.sandbox.path("token");
    fs::write(&file, &stage.token)?;
    set_mode(&file, mode)?;
    let mut command = stage.command();
    command.env("NOLI_BRIDGE_TOKEN_FILE", file);
    Ok(command)
}

async fn open_by_entry_file(cx: &Context) -> Outcome<BridgedOmp> {
    let mut stage = BridgeSandbox::new(cx, SCENARIO).await?;
    stage.token = format!(" {}\n", stage.token);
    let mut command = with_token_file(&stage, 0o600)?;
    command.arg("-e").arg(stage.extension.join("src/index.ts"));
    let omp = stage.spawn(cx, command).await?;
    stage.with(cx, omp).await
}

async fn is_whole(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let probed = run.client.call(cx, "capabilities.get", json!({})).await?;
    expect_disabled(&probed["capabilities"], &[], "")
}

async fn token_file(cx: &Context, run: &mut BridgedOmp) -> Outcome {
    let left = run.stage.sandbox.path("token").exists();
    ensure(!left, "the token file to be removed", "it is still there")?;
    let mut stranger = run.stage.connect(cx, &run.omp).await?;
    let trimmed = json!({"token": run.stage.token.trim()});
    stranger
        .refused(cx, "hello", trimmed, "unauthorized")
        .await?;
    // The fake runs no command.
    if !cx.target.fake {
        expect_hidden_from_bash(run).await?;
    }
    run.finish(cx).await.map(drop)
}

/// An omp that has the extension as a plugin, or else from `-e`.
struct WithPlugin {
    run: BridgedOmp,
    installed: Option<Outcome>,
}

impl AsMut<RpcClient> for WithPlugin {
    fn as_mut(&mut self) -> &mut RpcClient {
        &mut self.run.omp
    }
}

async fn open_as_plugin(cx: &Context) -> Outcome<WithPlugin> {
    let stage = BridgeSandbox::new(cx, SCENARIO).await?;
    let installed = install(cx, &stage).await;
    let mut command = with_token_file(&stage, 0o644)?;
    command.env("NOLI_BRIDGE_TOKEN", &stage.token);
    if installed.is_err() {
        command.arg("-e").arg(&stage.extension);
    }
    let omp = stage.spawn(cx, command).await?;
    Ok(WithPlugin {
        run: stage.with(cx, omp).await?,
        installed: Some(installed),
    })
}

async fn install(cx: &Context, stage: &BridgeSandbox) -> Outcome {
    if cx.target.fake {
        return Err(NoPass::skipped("the fake has no plugins"));
    }
    let mut command = stage.sandbox.omp();
    command.args(["plugin", "install"]).arg(&stage.extension);
    let output = stage.sandbox.spawn(command)?.finish().await;
    let exit = output.exit?;
    let got = format!("{exit}: {}", output.stderr);
    ensure(exit == Exit::Code(0), "omp plugin install to succeed", got)
}

async fn token_file_refused(_: &Context, WithPlugin { run, .. }: &mut WithPlugin) -> Outcome {
    let left = run.stage.sandbox.path("token").exists();
    ensure(left, "the token file to be left alone", "it is gone")?;
    let cause = "NOLI_BRIDGE_TOKEN_FILE has mode 0644";
    run.omp.warning(0, cause).await.map(drop)
}

async fn plugin(cx: &Context, subject: &mut WithPlugin) -> Outcome {
    subject.installed.take().transpose()?;
    is_whole(cx, &mut subject.run).await?;
    subject.run.finish(cx).await.map(drop)
}
