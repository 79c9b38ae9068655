//! The scenario's `[[host.response]]` scripts, which say what is wrong with single responses.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::shared::host_script::{HostScript, Response};
use crate::shared::json::{Object, object};

/// How many requests of each scripted kind have come.
#[derive(Default)]
pub(super) struct Counts(RefCell<HashMap<String, u32>>);

impl Counts {
    /// Counts a request, and gives the first script that is for it.
    pub(super) fn script(&self, host: &HostScript, kind: &str) -> Option<Response> {
        let scripts = || host.response.iter().filter(|it| it.command == kind);
        scripts().next()?;
        let mut counts = self.0.borrow_mut();
        let count = counts.entry(kind.into()).or_default();
        *count += 1;
        let is_now = |script: &&Response| script.nth.is_none_or(|nth| nth.get() == *count);
        scripts().find(is_now).cloned()
    }
}

/// The fields and the padding that a script lays over a result.
pub(super) fn overlay(script: &Response) -> Object {
    let padding = (script.pad_bytes > 0).then(|| "x".repeat(script.pad_bytes));
    let fields = script.data.clone().unwrap_or_default();
    fields.and(object! {"padding": padding})
}
