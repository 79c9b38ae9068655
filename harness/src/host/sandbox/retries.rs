//! Measures how often a target retries an error in silence: it is given that error for ever, with its
//! visible retries off, and its requests are counted. The count is kept in the target's cache.

use std::collections::HashMap;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::time::Duration;

use fake_omp::shared::scenario::{Api, Repeat, Request, Scenario, When};

use super::Sandbox;
use crate::host::model::retries::{HiddenRetries, probe};
use crate::host::target::{Target, install};

/// On `anthropic-messages` the retries alone take a minute (18.3.4).
const PROBE_LIMIT: Duration = Duration::from_secs(600);

/// The counts for the errors of one scenario.
pub(super) async fn measure(target: &Target, scenario: &Scenario) -> io::Result<HiddenRetries> {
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
    Ok(HiddenRetries(counts))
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
    let mut apis: Vec<_> = named.map(|model| model.api).collect();
    // A driver may name a model that the scenario does not.
    if apis.is_empty() || when.model.is_none() {
        apis.push(scenario.api);
    }
    apis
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
