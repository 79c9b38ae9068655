//! Reading omp in RPC mode until it is at rest, and observing all that was read.

use serde_json::{Value, json};

use super::omp::Omp;
use super::values::text;
use crate::alarm::check::{Context, Outcome};
use crate::alarm::observation::catalogue::{keyed, listed};
use crate::alarm::observation::{marks, read};

/// The id of a `get_state` that only asks whether omp is at rest.
const PROBE: &str = "at-rest";

/// What the client gives when omp calls on it.
pub(super) const FROM_THE_HOST: &str = "From the host.";

/// How many times in a row omp must be idle, with no frame between. What follows a run is sent a few
/// ticks after it.
const QUIET_ROUNDS: usize = 3;

impl Omp {
    /// Reads until omp neither streams nor compacts, and has stopped sending. Whatever it asks of the
    /// client on the way is answered. A background job does not count as work.
    pub(crate) async fn come_to_rest(&mut self) -> Outcome {
        let mut quiet = 0;
        while quiet < QUIET_ROUNDS {
            let from = self.frames.len();
            let state = &self
                .exchange(PROBE.into(), json!({"type": "get_state"}))
                .await?["data"];
            let busy = state["isStreaming"] == true || state["isCompacting"] == true;
            let news = &self.frames[from..self.frames.len() - 1];
            let answers = Vec::from_iter(news.iter().filter_map(answer));
            quiet = if busy || !news.is_empty() {
                0
            } else {
                quiet + 1
            };
            for mut answer in answers {
                for (name, value) in self.answer.as_object().into_iter().flatten() {
                    answer[name] = value.clone();
                }
                self.process.send(format!("{answer}\n"));
            }
            if busy {
                // Only a question shows that it has stopped, and each costs omp time.
                tokio::time::sleep(std::time::Duration::from_millis(40)).await;
            }
        }
        Ok(())
    }

    /// Observes every line since the last call, as the stream `rpc`.
    pub(super) fn observe(&mut self, cx: &Context) {
        cx.given(std::mem::take(&mut self.commands));
        cx.given(FROM_THE_HOST);
        let mut read = read(&std::mem::take(&mut self.unobserved));
        read.frames.retain(|frame| frame["id"] != PROBE);
        read.frames.iter_mut().for_each(take_out_catalogues);
        cx.stream("rpc", read);
    }
}

/// The client's answer to a frame that waits for one. A dialog is cancelled.
fn answer(frame: &Value) -> Option<Value> {
    let id = &frame["id"];
    let content = json!([{"type": "text", "text": FROM_THE_HOST}]);
    match (text(&frame["type"]), text(&frame["method"])) {
        ("extension_ui_request", "select" | "confirm" | "input" | "editor") => {
            Some(json!({"type": "extension_ui_response", "id": id, "cancelled": true}))
        }
        ("host_tool_call", _) => {
            Some(json!({"type": "host_tool_result", "id": id, "result": {"content": content}}))
        }
        ("host_uri_request", _) => {
            Some(json!({"type": "host_uri_result", "id": id, "content": FROM_THE_HOST}))
        }
        _ => None,
    }
}

/// The entries of the catalogues in a response's `data`.
pub(super) fn catalogue_in(data: &Value) -> Vec<Value> {
    [
        listed("tool", &data["dumpTools"], "name"),
        keyed("compat", &data["model"]["compat"]),
        listed("command", &data["commands"], "name"),
        listed("provider", &data["providers"], "id"),
    ]
    .concat()
}

/// One case observes each of them, through [`catalogue_in`].
fn take_out_catalogues(frame: &mut Value) {
    for list in [
        "/commands",
        "/data/commands",
        "/data/dumpTools",
        "/data/providers",
    ] {
        if let Some(list) = frame.pointer_mut(list) {
            *list = marks::placeholder(list);
        }
    }
    if let Some(data) = frame.get_mut("data") {
        take_out_compat(data);
    }
}

fn take_out_compat(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(take_out_compat),
        Value::Object(fields) => {
            fields.shift_remove("compat");
            fields.values_mut().for_each(take_out_compat);
        }
        _ => {}
    }
}
