//! How often omp asks again, with no event, before it reports a provider's error.
//!
//! A scenario's `error` fails one attempt, so the model must repeat it for that many requests. The
//! number differs by release, API and error, and a retry looks like any other request, so the sandbox
//! measures it.

use std::collections::HashMap;

use fake_omp::shared::scenario::{Api, HttpError};
use serde_json::json;

/// omp waits out a `retry-after` of up to this many seconds, and takes a longer one otherwise.
const MAX_HIDDEN_WAIT: u64 = 60;

/// The count for each error, by its [`probe`].
#[derive(Debug, Clone, Default)]
pub(crate) struct HiddenRetries(pub(crate) HashMap<String, u32>);

impl HiddenRetries {
    pub(super) fn of(&self, api: Api, error: &HttpError) -> u32 {
        let count = probe(api, error).and_then(|probe| self.0.get(&probe));
        count.copied().unwrap_or(0)
    }

    #[cfg(test)]
    pub(super) fn assuming(api: Api, error: &HttpError, count: u32) -> Self {
        Self(
            probe(api, error)
                .map(|probe| (probe, count))
                .into_iter()
                .collect(),
        )
    }
}

/// The scenario that measures an error, if it is of a kind that is retried.
pub(crate) fn probe(api: Api, error: &HttpError) -> Option<String> {
    let wait = Some(error.retry_after).filter(|&wait| wait > MAX_HIDDEN_WAIT);
    let reply = json!({"repeat": true, "error": {
        "status": error.status, "message": error.message, "type": error.kind, "code": error.code,
        "retry_after": wait.unwrap_or(0),
    }});
    let scenario = json!({"api": api.as_str(), "settings": {"retries": 0}, "reply": [reply]});
    error.transient().then(|| scenario.to_string())
}
