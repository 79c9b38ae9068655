//! Takes commands in order and answers them.

use std::rc::Rc;

use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{Host, Thrown, pipes, required, start, without_nulls};
use crate::host_script::Point;

/// A command's `data`, if it has any.
pub(super) type Answer = Result<Option<Value>, Failure>;

pub(super) struct Failure {
    pub(super) error: String,
    pub(super) code: Option<&'static str>,
}

impl From<Thrown> for Failure {
    fn from(error: Thrown) -> Self {
        Self { error, code: None }
    }
}

/// A reply that the script keeps back.
pub(super) struct LateReply {
    frame: Value,
    /// How many other replies must go first.
    behind: u32,
}

/// Commands of omp that need a real model, shell or account.
const NOT_MODELLED: [&str; 5] = ["bash", "compact", "export_html", "handoff", "login"];

impl Host {
    /// Returns once stdin has ended and each command before its end is answered.
    pub(super) async fn serve_commands(self: &Rc<Self>) {
        let (queue, mut queued) = mpsc::unbounded_channel();
        let reading = async move {
            let mut commands = pipes::read_commands();
            while let Some(command) = commands.recv().await {
                match command {
                    Ok(command) if self.jumps_the_queue(&command) => {}
                    Ok(command) => drop(queue.send(command)),
                    Err(why) => {
                        let error = format!("Failed to parse command: {why}");
                        self.respond(&json!({"type": "parse"}), Err(error.into()));
                    }
                }
            }
        };
        let answering = async {
            self.start_extensions().await;
            while let Some(command) = queued.recv().await {
                self.execute(command).await;
            }
        };
        tokio::join!(reading, answering);
    }

    async fn start_extensions(self: &Rc<Self>) {
        match self.pass(Point::Start).await {
            Ok(()) => self.start_bridge().await,
            Err(error) => self.out.send(json!({
                "type": "extension_error",
                "extensionPath": self.world.args.extensions.first().map(|path| path.to_string_lossy()).unwrap_or_default(),
                "event": "session_start",
                "error": error,
            })),
        }
        self.clear_widget();
        if self.world.release.advisor_event {
            self.out.send(json!({"type": "advisor_cost_changed"}));
        }
        self.announce_commands();
    }

    /// Handles what may be needed to unblock an earlier command, or waits on a later one.
    fn jumps_the_queue(self: &Rc<Self>, command: &Value) -> bool {
        match command["type"].as_str() {
            Some("extension_ui_response") if command["id"].is_string() => {
                self.answer_dialog(command)
            }
            Some(kind @ ("fake_release" | "fake_held" | "fake_wait")) => {
                let (host, kind, command) = (Rc::clone(self), kind.to_owned(), command.clone());
                start(async move {
                    let answer = host.puppet_wait(&kind, &command).await;
                    host.respond(&command, answer.map(|()| None).map_err(Failure::from));
                });
            }
            _ => return false,
        }
        true
    }

    async fn execute(self: &Rc<Self>, command: Value) {
        let kind = command["type"].as_str().unwrap_or("undefined");
        let answer = match kind {
            "prompt" | "abort_and_prompt" => return self.prompt(command).await,
            "negotiate_protocol" => self.negotiate(command.get("protocolVersion")),
            "steer" | "follow_up" => return self.queue_message(&command),
            "abort" => {
                self.abort().await;
                Ok(None)
            }
            "new_session" | "switch_session" | "branch" => self.change_root(kind, &command).await,
            "set_subagent_subscription" | "get_subagents" | "get_subagent_messages" => {
                let data = self.subagents.borrow_mut().answer(kind, &command);
                data.map(Some).map_err(Failure::from)
            }
            _ if NOT_MODELLED.contains(&kind) => {
                Err(format!("fake-omp does not model {kind}").into())
            }
            _ if kind.starts_with("fake_") => {
                self.puppet(kind, &command).await.map_err(Failure::from)
            }
            _ => match self.state_command(kind, &command) {
                Some(answer) => answer,
                None => {
                    // omp leaves the id out, so a client that waits for it waits for ever.
                    let error = format!("Unknown command: {kind}");
                    return self.respond(&json!({"type": command["type"]}), Err(error.into()));
                }
            },
        };
        self.respond(&command, answer);
    }

    fn negotiate(&self, version: Option<&Value>) -> Answer {
        if version.is_none_or(|version| version != 2) {
            let version = version.map_or("undefined".into(), Value::to_string);
            return Err(format!("Unsupported RPC protocol version: {version}").into());
        }
        self.out.use_protocol_2();
        Ok(Some(json!({"protocolVersion": 2})))
    }

    fn queue_message(self: &Rc<Self>, command: &Value) {
        let message = required(command, "message");
        self.respond(
            command,
            message.clone().map(|_| None).map_err(Failure::from),
        );
        if let Ok(message) = message {
            self.queue_for_main(message, command["type"] == "steer");
        }
    }

    /// Sends a command's reply, as late and as nameless as the script says.
    pub(super) fn respond(self: &Rc<Self>, command: &Value, answer: Answer) {
        let script = self.script.borrow();
        let fault = script
            .response
            .iter()
            .find(|fault| command["type"] == fault.command)
            .cloned();
        drop(script);
        let mut frame = without_nulls(json!({
            "id": command.get("id").filter(|_| !fault.as_ref().is_some_and(|fault| fault.no_id)),
            "type": "response",
            "command": command["type"].as_str(),
            "success": answer.is_ok(),
            "error": answer.as_ref().err().map(|failure| &failure.error),
            "code": answer.as_ref().err().and_then(|failure| failure.code),
        }));
        if let Ok(Some(data)) = answer {
            frame["data"] = data;
        }
        let (gate, behind) = fault.map_or((None, 0), |fault| (fault.hold, fault.after));
        let host = Rc::clone(self);
        start(async move {
            if let Some(gate) = gate {
                host.pass_gate(&gate).await;
            }
            host.deliver(LateReply { frame, behind });
        });
    }

    fn deliver(&self, reply: LateReply) {
        let mut late = self.late.borrow_mut();
        if reply.behind > 0 {
            return late.push(reply);
        }
        self.out.send(reply.frame);
        late.iter_mut().for_each(|reply| reply.behind -= 1);
        for due in late.extract_if(.., |reply| reply.behind == 0) {
            self.out.send(due.frame);
        }
    }
}
