//! One prompt in any mode, from a client that allows whatever it is asked.

use fake_omp::shared::argv::Mode;
use serde_json::{Value, json};

use crate::alarm::check::Context;
use crate::client::acp::{AcpClient, PERMISSION, chosen};
use crate::client::print::Turn;
use crate::client::rpc::RpcClient;
use crate::client::{NoPass, Outcome, expect};
use crate::host::sandbox::Sandbox;

const PROMPT: &str = "Do it all.";

/// What an RPC client has omp run after the turn.
pub(super) const CLIENT_COMMAND: &str = "echo ran >ran.txt; echo three; false";

pub(super) struct StagedTurn<'a> {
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

impl StagedTurn<'_> {
    /// The frames from the prompt on, each of which has been validated.
    pub(super) async fn hold(&self, cx: &Context, sandbox: &Sandbox) -> Outcome<Vec<Value>> {
        let launch = |mode| sandbox.launch(&[mode, "--approval-mode", self.approval]);
        match self.mode {
            Mode::Acp => {
                let process = cx.spawn(sandbox, launch("--mode=acp")?)?;
                let mut omp = AcpClient::new(process, sandbox.path("work"));
                let frames = self.in_acp(cx, &mut omp).await;
                omp.account(cx).and(frames)
            }
            Mode::Rpc => {
                let mut omp = RpcClient::new(cx.spawn(sandbox, launch("--mode=rpc")?)?);
                let frames = self.in_rpc(&mut omp, sandbox).await;
                omp.account(cx).and(frames)
            }
            _ => {
                let turn = Turn::run(cx, sandbox, launch("--mode=json")?, PROMPT).await?;
                turn.validate(cx).and(turn.answers("Done."))?;
                Ok(turn.events)
            }
        }
    }

    async fn in_rpc(&self, omp: &mut RpcClient, sandbox: &Sandbox) -> Outcome<Vec<Value>> {
        omp.call(json!({"type": "set_subagent_subscription", "level": "events"}))
            .await?;
        let from = omp.frames.len();
        omp.answer.insert("value".into(), "Approve".into());
        omp.call(json!({"type": "prompt", "message": PROMPT}))
            .await?;
        let is_end = |frame: &Value| {
            if self.awaits_a_job {
                is_job_result(frame) || frame["message"]["stopReason"] == "error"
            } else {
                frame["type"] == "agent_end"
            }
        };
        while !omp.frames[from..].iter().any(is_end) {
            omp.answer_questions();
            omp.read_on("the end of the turn").await?;
        }
        if !self.awaits_a_job {
            omp.come_to_rest().await?;
            let command = sandbox.client_command(CLIENT_COMMAND);
            let command = command.map_err(NoPass::could_not_run)?;
            omp.call(json!({"type": "bash", "command": command}))
                .await?;
            omp.call(json!({"type": "get_messages"})).await?;
        }
        Ok(Turn::under_way(&omp.frames[from..]).events)
    }

    async fn in_acp(&self, cx: &Context, omp: &mut AcpClient) -> Outcome<Vec<Value>> {
        omp.answers = json!({
            PERMISSION: {"result": chosen("allow_once")},
            "elicitation/create": {"result": {"action": "accept", "content": {"value": "Approve"}}},
            "terminal/create": {"result": {"terminalId": "only"}},
            "terminal/wait_for_exit": {"result": {"exitCode": 0}},
            "terminal/output": {"result": {"output": "", "truncated": false}},
            "terminal/release": {"result": {}},
            "fs/read_text_file": {"result": {"content": ""}},
            "fs/write_text_file": {"result": {}},
        });
        let files = json!({"readTextFile": self.lends, "writeTextFile": self.lends});
        let forms = json!({"form": {}});
        omp.initialize(json!({"terminal": self.lends, "fs": files, "elicitation": forms}))
            .await?;
        omp.new_session().await?;
        let from = omp.frames.len();
        cx.given(PROMPT);
        let result = omp.call("session/prompt", omp.prompting(PROMPT)).await?;
        expect("a result", &result, json!({"stopReason": "end_turn"}))?;
        Ok(omp.frames[from..].to_vec())
    }
}
