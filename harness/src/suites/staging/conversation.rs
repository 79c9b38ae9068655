//! One prompt in any mode, from a client that allows whatever it is asked.

use fake_omp::shared::argv::Mode;
use ompkit_protocol::schema::Schema;
use serde_json::{Value, json};

use crate::alarm::check::{Context, NoPass, Outcome};
use crate::host::sandbox::Sandbox;
use crate::suites::rpc::omp::Omp;
use crate::suites::rpc::values::text;
use crate::suites::turn::Turn;

const PROMPT: &str = "Do it all.";

/// What an RPC client has omp run after the turn.
pub(super) const CLIENT_COMMAND: &str = "echo ran >ran.txt; echo three; false";

pub(super) struct Conversation<'a> {
    pub(super) mode: Mode,
    pub(super) approval: &'a str,
    /// It lasts until a background job has reported.
    pub(super) awaits_a_job: bool,
    /// An ACP client lends its terminal and its files.
    pub(super) lends: bool,
}

pub(super) fn is_job_result(frame: &Value) -> bool {
    frame["type"] == "message_end" && frame["message"]["customType"] == "async-result"
}

impl Conversation<'_> {
    /// The frames from the prompt on, each of which has been validated.
    pub(super) async fn hold(&self, cx: &Context, sandbox: &Sandbox) -> Outcome<Vec<Value>> {
        let (mode, schema) = match self.mode {
            Mode::Acp => ("--mode=acp", Schema::OmpAcp),
            Mode::Rpc => ("--mode=rpc", Schema::OmpRpc),
            _ => ("--mode=json", Schema::OmpStream),
        };
        let command = sandbox.launch(&[mode, "--approval-mode", self.approval])?;
        if self.mode == Mode::Json {
            let turn = Turn::run(cx, sandbox, command, PROMPT).await?;
            turn.validate(cx).and(turn.answers("Done."))?;
            return Ok(turn.events);
        }
        let mut omp = Omp::spawn(cx, sandbox, command, schema)?;
        let from = match self.mode {
            Mode::Acp => self.prompt_in_acp(&mut omp, sandbox).await?,
            _ => self.prompt_in_rpc(&mut omp, sandbox).await?,
        };
        omp.account(cx)?;
        Ok(omp.frames.split_off(from))
    }

    async fn prompt_in_rpc(&self, omp: &mut Omp, sandbox: &Sandbox) -> Outcome<usize> {
        (omp.call(json!({"type": "set_subagent_subscription", "level": "events"}))).await?;
        let from = omp.frames.len();
        omp.call(json!({"type": "prompt", "message": PROMPT}))
            .await?;
        if self.awaits_a_job {
            let is_end = |it: &Value| is_job_result(it) || it["message"]["stopReason"] == "error";
            answer_until(omp, from, is_end).await?;
            return Ok(from);
        }
        answer_until(omp, from, |frame| frame["type"] == "agent_end").await?;
        omp.come_to_rest().await?;
        let is_of_the_turn = |frame: &Value| frame["command"] != "get_state";
        let mut frames = omp.frames.split_off(from);
        frames.retain(is_of_the_turn);
        omp.frames.extend(frames);
        let command = sandbox.client_command(CLIENT_COMMAND);
        let command = command.map_err(NoPass::could_not_run)?;
        omp.call(json!({"type": "bash", "command": command}))
            .await?;
        omp.call(json!({"type": "get_messages"})).await?;
        Ok(from)
    }

    async fn prompt_in_acp(&self, omp: &mut Omp, sandbox: &Sandbox) -> Outcome<usize> {
        let files = json!({"readTextFile": self.lends, "writeTextFile": self.lends});
        let capabilities =
            json!({"terminal": self.lends, "fs": files, "elicitation": {"form": {}}});
        let hello = json!({"protocolVersion": 1, "clientCapabilities": capabilities});
        request(omp, "initialize", hello).await?;
        let opening = json!({"cwd": sandbox.path("work"), "mcpServers": []});
        let session = request(omp, "session/new", opening).await?;
        let is_ready =
            |it: &Value| it["params"]["update"]["sessionUpdate"] == "session_info_update";
        omp.wait(0, "the session's first updates", is_ready).await?;
        let from = omp.frames.len();
        let prompt = json!([{"type": "text", "text": PROMPT}]);
        let params = json!({"sessionId": session["result"]["sessionId"], "prompt": prompt});
        request(omp, "session/prompt", params).await?;
        Ok(from)
    }
}

async fn request(omp: &mut Omp, method: &str, params: Value) -> Outcome<Value> {
    let request = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
    omp.process.send(format!("{request}\n"));
    answer_until(omp, omp.frames.len(), |frame| frame["id"] == method).await
}

async fn answer_until(
    omp: &mut Omp,
    from: usize,
    is_end: impl Fn(&Value) -> bool,
) -> Outcome<Value> {
    for at in from.. {
        let frame = omp.wait(at, "the end of the turn", |_| true).await?;
        if is_end(&frame) {
            return Ok(frame);
        } else if let Some(answer) = consent(&frame) {
            omp.process.send(format!("{answer}\n"));
        }
    }
    unreachable!("the frames end first")
}

/// The answer to a frame that asks something.
fn consent(frame: &Value) -> Option<Value> {
    let id = frame.get("id")?;
    let result = match text(&frame["method"]) {
        "select" => {
            return Some(json!({"type": "extension_ui_response", "id": id, "value": "Approve"}));
        }
        "session/request_permission" => {
            json!({"outcome": {"outcome": "selected", "optionId": "allow_once"}})
        }
        "elicitation/create" => json!({"action": "accept", "content": {"value": "Approve"}}),
        "terminal/create" => json!({"terminalId": "only"}),
        "terminal/wait_for_exit" => json!({"exitCode": 0}),
        "terminal/output" => json!({"output": "", "truncated": false}),
        "fs/read_text_file" => json!({"content": ""}),
        "terminal/release" | "fs/write_text_file" => json!({}),
        _ => return None,
    };
    Some(json!({"jsonrpc": "2.0", "id": id, "result": result}))
}
