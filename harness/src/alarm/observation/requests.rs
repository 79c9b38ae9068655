//! What omp sent to the model, as frames.
//!
//! Each request repeats the thread so far, so a frame has only what differs from the one before it.

use std::collections::BTreeMap;

use fake_omp::shared::release::is_tool_of_omp;
use serde_json::{Map, Value, json};

use super::Observation;
use super::masks::UNOBSERVED_REQUESTS;
use crate::host::model::Received;

/// The stream of the main agent's requests, and how that of each subagent's begins. Every case on real
/// omp has it, so one that lacks it was saved before requests were observed.
pub(crate) const REQUESTS: &str = "to the model";

/// The field of a frame that holds the thread. All else in it is omp's own, or a file's.
pub(super) const THREAD: &str = "messages";

/// How the names of the cases begin that keep omp's own tools whole. The others have their names, and one
/// text for all that describes them.
const WITH_WHOLE_TOOLS: &str = "world/sent-";

impl Observation {
    pub(crate) fn add_requests(&mut self, case: &str, requests: Vec<Received>) {
        self.streams.entry(REQUESTS.into()).or_default();
        if UNOBSERVED_REQUESTS
            .iter()
            .any(|(start, _)| case.starts_with(start))
        {
            return;
        }
        let mut threads = BTreeMap::<_, Vec<Value>>::new();
        for Received { body, subagent, .. } in requests {
            let stream = subagent.map_or(REQUESTS.into(), |id| format!("{REQUESTS} of {id}"));
            let earlier = threads.entry(stream.clone()).or_default();
            let frame = frame(body, earlier, case.starts_with(WITH_WHOLE_TOOLS));
            self.streams.entry(stream).or_default().push(frame);
        }
    }

    pub(crate) fn has_requests(&self) -> bool {
        self.streams.contains_key(REQUESTS)
    }

    pub(crate) fn leave_out_requests(&mut self) {
        self.streams.retain(|name, _| !name.starts_with(REQUESTS));
    }
}

/// `earlier` is the thread of this agent's last request, and becomes that of this one.
fn frame(body: Value, earlier: &mut Vec<Value>, keeps_tools_whole: bool) -> Value {
    let Value::Object(mut options) = body else {
        return body;
    };
    let mut thread = take_list(&mut options, "messages");
    thread.extend(take_list(&mut options, "input"));
    let is_system = |item: &&Value| item["role"] == "system" || item["role"] == "developer";
    let opening: Vec<_> = thread
        .drain(..thread.iter().take_while(is_system).count())
        .collect();
    let (mut tools, mut described) = (Vec::new(), String::new());
    for mut tool in take_list(&mut options, "tools") {
        if let Some(Value::Object(function)) = tool
            .as_object_mut()
            .and_then(|it| it.shift_remove("function"))
        {
            function
                .into_iter()
                .for_each(|(key, value)| tool[key] = value);
        }
        if !keeps_tools_whole && tool["name"].as_str().is_some_and(is_tool_of_omp) {
            described += &format!("{tool}\n");
            tool = json!({"name": tool["name"]});
        }
        tools.push(tool);
    }
    let kept = thread
        .iter()
        .zip(&*earlier)
        .take_while(|(a, b)| a == b)
        .count();
    let frame = json!({
        "type": "request",
        "options": options,
        "system": opening,
        "tools": {"offered": tools, "description": described},
        "messagesTakenBack": earlier.len() - kept,
        THREAD: thread[kept..],
    });
    *earlier = thread;
    frame
}

fn take_list(body: &mut Map<String, Value>, key: &str) -> Vec<Value> {
    let Some(items) = body
        .get_mut(key)
        .and_then(Value::as_array_mut)
        .map(std::mem::take)
    else {
        return Vec::new();
    };
    body.shift_remove(key);
    items
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn said(role: &str, text: &str) -> Value {
        json!({"role": role, "content": text})
    }

    #[rstest]
    fn a_frame_has_only_what_the_thread_has_lost_and_gained(
        #[values("messages", "input")] key: &str,
    ) {
        let mut earlier = Vec::new();
        let mut send = |thread: &[Value]| frame(json!({key: thread}), &mut earlier, false);
        let (system, prompt) = (said("system", "Be brief."), said("user", "Go."));
        let first = send(&[system.clone(), prompt.clone(), said("user", "A reminder.")]);
        assert_eq!(first["system"], json!([system]));
        assert_eq!(first[THREAD].as_array().unwrap().len(), 2);
        let second = send(&[system, prompt, said("assistant", "Gone.")]);
        assert_eq!(second["messagesTakenBack"], 1);
        assert_eq!(second[THREAD], json!([said("assistant", "Gone.")]));
    }

    #[rstest]
    #[case::omps("bash", false, false)]
    #[case::omps_kept_whole("bash", true, true)]
    #[case::a_hosts("feed", false, true)]
    fn a_tool_is_whole_or_else_a_part_of_one_description(
        #[case] name: &str,
        #[case] keeps_tools_whole: bool,
        #[case] is_whole: bool,
    ) {
        let tool = json!({"function": {"name": name, "description": "Does it."}});
        let body = json!({"tools": [tool], "max_tokens": 7});
        let frame = frame(body, &mut Vec::new(), keeps_tools_whole);
        let (offered, description) = (
            &frame["tools"]["offered"][0],
            &frame["tools"]["description"],
        );
        assert_eq!(offered["name"], name);
        assert_eq!(offered["description"] == "Does it.", is_whole);
        assert_eq!(description.to_string().contains("Does it."), !is_whole);
        assert_eq!(frame["options"], json!({"max_tokens": 7}));
    }
}
