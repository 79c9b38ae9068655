//! How often omp asks again, with no event, before it reports a provider's error.
//!
//! A scenario's `error` fails one attempt, so the model must repeat it for that many requests. The
//! number differs by release, API and error, and a retry looks like any other request. So it is
//! measured: omp is given that error for ever, with its visible retries off, and its requests are
//! counted. The count is kept in the target's cache.

use std::collections::HashMap;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::time::Duration;

use fake_omp::shared::scenario::{Api, HttpError, Repeat, Request, Scenario, When};
use serde_json::json;

use super::{Target, install};
use crate::host::sandbox::Sandbox;

/// omp waits out a `retry-after` of up to this many seconds, and takes a longer one otherwise.
const MAX_HIDDEN_WAIT: u64 = 60;

/// On `anthropic-messages` the retries alone take a minute (18.3.4).
const PROBE_LIMIT: Duration = Duration::from_secs(600);

/// The counts for the errors of one scenario, by the scenario that measures each.
#[derive(Debug, Clone, Default)]
pub(crate) struct HiddenRetries(HashMap<String, u32>);

impl HiddenRetries {
    pub(crate) async fn measure(target: &Target, scenario: &Scenario) -> io::Result<Self> {
        let mut counts = HashMap::new();
        // The fake asks no model, and a reply that is never used up needs no count.
        let replies = scenario.every_reply().filter(|_| !target.fake);
        for reply in replies.filter(|reply| reply.repeat != Repeat::Always) {
            for api in apis(scenario, &reply.when) {
                if let Some(probe) = reply.error.as_ref().and_then(|error| probe(api, error)) {
                    let count = remembered(target, &probe).await?;
                    counts.insert(probe, count);
                }
            }
        }
        Ok(Self(counts))
    }

    pub(crate) fn of(&self, api: Api, error: &HttpError) -> u32 {
        let count = probe(api, error).and_then(|probe| self.0.get(&probe));
        count.copied().unwrap_or(0)
    }

    #[cfg(test)]
    pub(crate) fn assuming(api: Api, error: &HttpError, count: u32) -> Self {
        Self(HashMap::from_iter(probe(api, error).zip(Some(count))))
    }
}

/// The APIs of the models that may get a reply.
fn apis(scenario: &Scenario, when: &When) -> Vec<Api> {
    let mut on_model = When::default();
    on_model.model.clone_from(&when.model);
    let named = scenario.models().into_iter().filter(|model| {
        on_model.fits(&Request {
            model: &model.to_string(),
            ..Request::default()
        })
    });
    let mut apis = Vec::from_iter(named.map(|model| model.api));
    // A driver may name a model that the scenario does not.
    if apis.is_empty() || when.model.is_none() {
        apis.push(scenario.api);
    }
    apis
}

/// The scenario that measures an error, if it is of a kind that is retried.
fn probe(api: Api, error: &HttpError) -> Option<String> {
    let wait = Some(error.retry_after).filter(|&wait| wait > MAX_HIDDEN_WAIT);
    let reply = json!({"repeat": true, "error": {
        "status": error.status, "message": error.message, "type": error.kind, "code": error.code,
        "retry_after": wait.unwrap_or(0),
    }});
    let scenario = json!({"api": api.as_str(), "settings": {"retries": 0}, "reply": [reply]});
    error.transient().then(|| scenario.to_string())
}

async fn remembered(target: &Target, probe: &str) -> io::Result<u32> {
    let name = BuildHasherDefault::<DefaultHasher>::default().hash_one(probe);
    let folder = target.cache.join("retries");
    let file = folder.join(format!("{name:016x}"));
    // A cache that cannot be written only costs time.
    let _ = fs::create_dir_all(&folder);
    let _lock = install::lock(&file.with_extension("lock")).await;
    if let Ok(Ok(count)) = fs::read_to_string(&file).map(|text| text.parse()) {
        return Ok(count);
    }
    let count = Box::pin(count(target, probe)).await?;
    if let Some(count) = count {
        let _ = fs::write(file, count.to_string());
    }
    Ok(count.unwrap_or(0))
}

/// `None` if omp asks the model nothing, the cause of which its next start will show.
async fn count(target: &Target, probe: &str) -> io::Result<Option<u32>> {
    let sandbox = Sandbox::new(target, probe, PROBE_LIMIT).await?;
    let mut omp = sandbox.spawn(sandbox.launch(&["-p"])?)?;
    sandbox.prompt(&mut omp, "Say hello.");
    let output = omp.finish().await;
    output.exit.map_err(|late| {
        let label = &target.label;
        io::Error::other(format!(
            "cannot measure how often {label} retries an error: {late}"
        ))
    })?;
    Ok((sandbox.requests().len() as u32).checked_sub(1))
}
