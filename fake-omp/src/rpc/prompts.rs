//! What becomes of a prompt: a run of the main agent, a queued message, or a slash command.

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{Host, required, start, without_nulls};
use crate::host_script::Command;

/// omp's `USER_INTERRUPT_LABEL`.
pub(super) const INTERRUPTED: &str = "Interrupted by user";
const BUSY: &str = "Agent is already processing.";

/// The dialogs that wait for an answer, by request id.
pub(super) type Dialogs = HashMap<String, oneshot::Sender<Value>>;

impl Host {
    pub(super) async fn prompt(self: &Rc<Self>, command: Value) {
        let message = match required(&command, "message") {
            Ok(message) => message.to_owned(),
            Err(error) => return self.respond(&command, Err(error.into())),
        };
        if command["type"] == "abort_and_prompt" {
            self.abort().await;
        }
        let local = self.slash_command(&message);
        if let Some(text) = local.as_ref().and_then(|local| local.output.as_ref()) {
            self.out
                .send(json!({"type": "command_output", "text": text}));
            return self.respond(&command, Ok(Some(json!({"agentInvoked": false}))));
        }
        self.respond(&command, Ok(None));
        let (host, main) = (Rc::clone(self), self.main());
        match (local, command["streamingBehavior"].as_str()) {
            (Some(local), _) => {
                start(async move { host.run_extension_command(local, &command["id"]).await })
            }
            _ if !main.is_streaming() => start(async move { main.prompt(&message).await }),
            (None, Some(how)) => self.queue_for_main(&message, how == "steer"),
            // A second reply under the same id.
            (None, None) => self.respond(&command, Err(BUSY.to_owned().into())),
        }
    }

    pub(super) fn queue_for_main(&self, message: &str, steer: bool) {
        let main = self.main();
        match steer {
            true => main.steer(message),
            false => main.follow_up(message),
        }
        start(async move { main.resume().await });
    }

    /// Stops the main agent's run. Its children go on.
    pub(super) async fn abort(&self) {
        let main = self.main();
        main.abort(INTERRUPTED);
        main.idle().await;
    }

    fn slash_command(&self, message: &str) -> Option<Command> {
        let name = message.strip_prefix('/')?.split(' ').next()?;
        let script = self.script.borrow();
        script
            .command
            .iter()
            .find(|command| command.name == name)
            .cloned()
    }

    /// Opens each dialog in turn, and reports its answer in a notice.
    async fn run_extension_command(&self, command: Command, id: &Value) {
        for dialog in command.dialog {
            let (sender, answer) = oneshot::channel();
            let request = self.ui(json!(dialog));
            self.dialogs.borrow_mut().insert(request, sender);
            let message = format!("Answered: {}", answer.await.unwrap_or_default());
            self.ui(json!({"method": "notify", "message": message, "notifyType": "info"}));
        }
        let result = json!({"type": "prompt_result", "id": id, "agentInvoked": false});
        self.out.send(without_nulls(result));
    }

    pub(super) fn answer_dialog(&self, response: &Value) {
        let id = response["id"].as_str().unwrap_or_default();
        if let Some(dialog) = self.dialogs.borrow_mut().remove(id) {
            let answer = response.get("value").unwrap_or(&response["confirmed"]);
            let _ = dialog.send(answer.clone());
        }
    }

    /// The scenario's slash commands. omp's own are not modelled.
    pub(super) fn available_commands(&self) -> Value {
        let describe = |command: &Command| {
            let source = if command.output.is_some() {
                "builtin"
            } else {
                "extension"
            };
            json!({"name": command.name, "description": "From the scenario", "source": source})
        };
        self.script.borrow().command.iter().map(describe).collect()
    }

    pub(super) fn announce_commands(&self) {
        let commands = self.available_commands();
        self.out
            .send(json!({"type": "available_commands_update", "commands": commands}));
    }
}
