//! The `acp` suite: omp as an agent of the Agent Client Protocol.
//!
//! The cases take turns with one process, and share sessions where they can, because each start and
//! each session costs real omp time. They play one scenario, in which a prompt picks its replies.

mod endings;
mod sessions;
mod tools;
mod updates;

use fake_omp::shared::scenario::RunMode;
use serde_json::{Value, json};

use super::reused::Launch;
use super::sequence::Sequence;
use crate::alarm::check::{Check, Context};
use crate::client::acp::AcpClient;
use crate::client::{Outcome, ensure};
use crate::host::process::Exit;
use crate::host::sandbox::Sandbox;

const SCENARIO: &str = include_str!("acp/scenario.toml");

/// What the cases share.
struct Editor {
    client: AcpClient,
    sandbox: Sandbox,
    /// The id of the session whose turns have all failed or been cancelled.
    failed_session: Value,
}

impl AsMut<AcpClient> for Editor {
    fn as_mut(&mut self) -> &mut AcpClient {
        &mut self.client
    }
}

impl Editor {
    async fn start(cx: &Context) -> Outcome<Self> {
        let sandbox = cx.sandbox(SCENARIO).await?;
        // After a plan 17.3.5 asks the model for a title, which races with the end of the turn.
        sandbox.configure("title", json!({"refreshOnReplan": false}))?;
        let process = Launch::new(RunMode::Acp, &["acp"]).spawn(cx, &sandbox)?;
        Ok(Self {
            client: AcpClient::new(process, sandbox.path("work")),
            sandbox,
            failed_session: Value::Null,
        })
    }
}

/// Another process in the same sandbox, in place of one that has ended.
fn restart(cx: &Context, client: &mut AcpClient, sandbox: &Sandbox, argv: &[&str]) -> Outcome {
    client.restart(Launch::new(RunMode::Acp, argv).spawn(cx, sandbox)?);
    Ok(())
}

/// Reads the rest of stdout, and requires this exit.
async fn exits(cx: &Context, client: &mut AcpClient, code: i32) -> Outcome {
    let (exit, _) = client.ended().await?;
    cx.fact("exit", exit);
    ensure(exit == Exit::Code(code), Exit::Code(code), exit)
}

/// `case`, after which all that omp has printed in it is observed.
fn observed(
    case: impl AsyncFn(&Context, &mut Editor) -> Outcome + Copy,
) -> impl AsyncFn(&Context, &mut Editor) -> Outcome + Copy {
    async move |cx: &Context, editor: &mut Editor| {
        let outcome = case(cx, editor).await;
        editor.client.observe(cx);
        outcome
    }
}

#[rustfmt::skip]
pub(super) fn check() -> Check {
    Sequence::new()
        .case("acp/initialize", "It speaks version 1, names its capabilities, and needs no login", observed(sessions::initialize))
        .case("acp/new-session", "A session's first updates follow the response that gives its id", observed(sessions::create))
        .case("acp/answer", "Thoughts and text come in chunks of one message, then the usage and `end_turn`", observed(endings::answer))
        .case("acp/background-subagent", "The prompt ends before its subagent, and the later answer is never streamed", observed(tools::background_subagent))
        .case("acp/tools", "Each call is announced and ended, and `write` asks no permission", observed(tools::own_tools))
        .case("acp/permission", "`bash` asks before its `tool_call`, and each answer has its effect", observed(tools::permission))
        .case("acp/load", "A load tells the history again before its response", observed(sessions::load))
        .case("acp/plan", "The `todo` tool gives a plan", observed(tools::plan))
        .case("acp/subagent", "In a second session, `task` waits for its subagent", observed(tools::awaited_subagent))
        .case("acp/max-tokens", "A reply that is cut short ends with `max_tokens`", observed(endings::length))
        .case("acp/provider-failure", "A provider's failure comes as text, with no error", observed(endings::provider_failure))
        .case("acp/cancel", "A cancel, or a second prompt, ends a turn as `cancelled`", observed(endings::cancel))
        .case("acp/options", "The mode, the model and the level of thinking can be set", observed(sessions::options))
        .case("acp/errors", "Every wrong request gets -32603, with the reason in `data.details`", observed(sessions::errors))
        .case("acp/client-files", "`read` and `write` go through a client that lends its files", observed(tools::client_files))
        .case("acp/client-terminal", "`bash` runs in the client's terminal, which a cancel kills", observed(tools::client_terminal))
        .case("acp/stored-sessions", "A session can be listed, forked, closed and resumed", observed(sessions::stored))
        .case("acp/stdin-closed", "With stdin closed, the prompt still gets its result, and the exit is 0", observed(endings::stdin_closed))
        .case("acp/restart", "A new process loads a session, without its failed and cancelled replies", observed(sessions::restart))
        .case("acp/always-ask", "With `--approval-mode always-ask`, `write` is denied without a question", observed(tools::always_ask))
        .case("acp/sigterm", "SIGTERM cancels the turn, and the exit is 143", observed(endings::sigterm))
        .case("acp/auto-approve", "With `--mode acp --auto-approve`, `bash` asks nothing", observed(tools::auto_approve))
        .case("acp/malformed-line", "A line that is not JSON-RPC ends omp in silence, with exit 0", observed(endings::malformed_line))
        .on(Editor::start)
}
