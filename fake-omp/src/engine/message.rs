//! The shapes of omp's messages, with their keys in omp's order.

use serde_json::{Value, json};

use crate::scenario::Usage;
use crate::world::World;

/// The outcome of a background job.
pub(super) struct Job {
    pub(super) id: String,
    pub(super) kind: &'static str,
    pub(super) label: String,
    pub(super) duration_ms: u64,
    pub(super) result: String,
}

pub(super) fn text(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

pub(super) fn user(world: &World, prompt: &str) -> Value {
    json!({
        "role": "user",
        "content": text(prompt),
        "attribution": "user",
        "timestamp": world.clock.now_ms(),
    })
}

/// A prompt that comes from another agent.
pub(super) fn assignment(world: &World, prompt: &str) -> Value {
    let mut message = user(world, prompt);
    message["attribution"] = "agent".into();
    message
}

/// A prompt that omp itself adds.
pub(super) fn reminder(world: &World, prompt: &str) -> Value {
    let mut message = assignment(world, prompt);
    merge(
        &mut message,
        json!({"role": "developer", "synthetic": true}),
    );
    message
}

/// An assistant message as it begins.
pub(super) fn assistant(world: &World) -> Value {
    json!({
        "role": "assistant",
        "content": [],
        "api": "openai-completions",
        "provider": world.provider,
        "model": world.model,
        "usage": usage(0, 0),
        "stopReason": "stop",
        "timestamp": world.clock.now_ms(),
    })
}

pub(super) fn usage(input: u64, output: u64) -> Value {
    json!({
        "input": input,
        "output": output,
        "cacheRead": 0,
        "cacheWrite": 0,
        "totalTokens": input + output,
        "cost": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0},
    })
}

pub(super) fn reported(tokens: Usage) -> Value {
    usage(tokens.input.into(), tokens.output.into())
}

/// The one message in which omp delivers all the job results that wait.
pub(super) fn job_results(world: &World, jobs: Vec<Job>) -> Option<Value> {
    let body = match &jobs[..] {
        [] => return None,
        [Job { id, result, .. }] => format!("Background job {id} has completed.\n{result}"),
        _ => jobs.iter().fold(
            format!("{} background jobs have completed.\n", jobs.len()),
            |body, job| {
                format!(
                    "{body}\n── Job {} ({}) ──\n{}",
                    job.id, job.label, job.result
                )
            },
        ),
    };
    let jobs: Value = (jobs.iter())
        .map(|job| {
            json!({"jobId": job.id, "type": job.kind, "label": job.label, "durationMs": job.duration_ms})
        })
        .collect();
    Some(json!({
        "role": "custom",
        "customType": "async-result",
        "content": format!("<system-notice>\n{body}\n</system-notice>"),
        "display": true,
        "attribution": "agent",
        "details": {
            "meta": {"source": {"type": "report", "value": "background job delivery"}},
            "jobs": jobs,
        },
        "timestamp": world.clock.now_ms(),
    }))
}

pub(crate) fn blocks(message: &Value) -> &[Value] {
    message["content"].as_array().map_or(&[], Vec::as_slice)
}

/// The text blocks of a message, or its content where that is a string.
pub(crate) fn texts(message: &Value) -> impl Iterator<Item = &str> {
    (message["content"].as_str().into_iter()).chain(
        blocks(message)
            .iter()
            .filter_map(|block| block["text"].as_str()),
    )
}

/// Adds the fields of one object to another, at its end.
pub(crate) fn merge(object: &mut Value, fields: Value) {
    if let (Some(object), Value::Object(fields)) = (object.as_object_mut(), fields) {
        object.extend(fields);
    }
}

pub(super) fn insert_after(object: &mut Value, after: &str, key: &str, value: Value) {
    if let Some(object) = object.as_object_mut() {
        let at = object
            .keys()
            .position(|key| key == after)
            .map_or(0, |at| at + 1);
        object.shift_insert(at, key.into(), value);
    }
}
