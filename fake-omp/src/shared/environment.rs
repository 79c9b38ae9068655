//! A call's environment, in a form that can be saved: a secret is replaced by a mark, from which only
//! a process that has the same value can restore it.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::env;

use crate::shared::mask::Masker;
use crate::shared::origin::{digest, is_harmless, was_there_at_start};

const REDACTED: &str = "[redacted";

/// This process's variables, less those by which a call is set up.
pub(crate) fn withholding_secrets() -> BTreeMap<String, String> {
    let masker = LazyCell::new(Masker::default);
    let is_secret = |name: &str, value: &str| {
        let assignment = format!("{name}={value}");
        was_there_at_start(name, value) || masker.command_line(&assignment) != assignment
    };
    let mut variables = own();
    variables.retain(|name, _| !name.starts_with("FAKE_OMP_") && !name.starts_with("OMPKIT_"));
    for (name, value) in &mut variables {
        let may_be_secret = !is_harmless(name) || name.starts_with("NOLI_BRIDGE_");
        if may_be_secret && is_secret(name, value) {
            *value = mark(value);
        }
    }
    variables
}

/// Puts back each withheld value that this process has, under any name.
pub(crate) fn restored(mut saved: BTreeMap<String, String>) -> BTreeMap<String, String> {
    let known: BTreeMap<_, _> = own().into_values().map(|it| (mark(&it), it)).collect();
    for value in saved.values_mut().filter(|it| it.starts_with(REDACTED)) {
        *value = known.get(value).cloned().unwrap_or(format!("{REDACTED}]"));
    }
    saved
}

fn mark(value: &str) -> String {
    format!("{REDACTED} {:08x}]", digest(value))
}

fn own() -> BTreeMap<String, String> {
    env::vars_os()
        .map(|(name, value)| (name.display().to_string(), value.display().to_string()))
        .collect()
}
