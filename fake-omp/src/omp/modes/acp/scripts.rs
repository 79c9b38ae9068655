//! The scenario's `[host]` table, of which ACP mode plays the faults of single responses.

use std::cell::RefCell;
use std::collections::HashMap;

use super::connection::Answer;
use crate::shared::host_script::{HostScript, Response};
use crate::shared::json::object;

/// The name of a key that is set, would matter and is not played.
pub(super) fn unplayed(host: &HostScript) -> Option<&'static str> {
    let any = |is_set: fn(&Response) -> bool| host.response.iter().any(is_set);
    let keys = [
        ("hold", !host.hold.is_empty() || any(|it| it.hold.is_some())),
        ("throw", !host.throw.is_empty()),
        ("command", !host.command.is_empty()),
        ("after", any(|it| it.after > 0)),
        ("no_id", any(|it| it.no_id)),
        ("delay_ms", any(|it| it.delay_ms > 0)),
        ("stray", any(|it| it.stray)),
        ("then_error", any(|it| it.then_error.is_some())),
        ("code", any(|it| it.code.is_some())),
        ("stale", any(|it| it.stale)),
    ];
    keys.into_iter()
        .find_map(|(key, is_set)| is_set.then_some(key))
}

/// How many requests of each method have come.
#[derive(Default)]
pub(super) struct Counts(RefCell<HashMap<String, u32>>);

impl Counts {
    /// Counts a request, and gives the first script that is for it.
    pub(super) fn script(&self, host: &HostScript, method: &str) -> Option<Response> {
        let mut counts = self.0.borrow_mut();
        let count = counts.entry(method.into()).or_default();
        *count += 1;
        let is_now = |script: &&Response| script.nth.is_none_or(|nth| nth.get() == *count);
        let mut scripts = host.response.iter().filter(|it| it.command == method);
        scripts.find(is_now).cloned()
    }
}

/// The result with the script's fields and padding laid over it.
pub(super) fn altered(script: &Response, answer: Answer) -> Answer {
    let padding = (script.pad_bytes > 0).then(|| "x".repeat(script.pad_bytes));
    let fields = script.data.clone().unwrap_or_default();
    Ok(answer?.and(fields).and(object! {"padding": padding}))
}
