//! The abilities that omp gives to well-known models, from `get_available_models`.

use std::fs;

use serde_json::{Value, json};

use super::{Entries, LIMIT, rpc_data};
use crate::client::frame::text;
use crate::client::{NoPass, Outcome};
use crate::host::sandbox::Sandbox;
use crate::host::target::Target;

/// The makers of models. The routers and clouds that omp also knows list thousands, under the same ids.
const PROVIDERS: &str =
    "anthropic deepseek google minimax mistral moonshot openai openai-codex xai zai";

/// The facts are `name`, `context` and `output` in tokens, and where they apply `levels`, `default`,
/// `reasons` (for a model that reasons with no levels) and `images`.
pub(super) async fn take(target: &Target) -> Outcome<Entries> {
    let sandbox = Sandbox::new(target, "", LIMIT).await?;
    let file = sandbox.path("home/.omp/agent/models.yml");
    let served = fs::read_to_string(&file)?;
    let mut served: Value = served.parse().map_err(NoPass::could_not_run)?;
    let url = served["providers"]["mock"]["baseUrl"].clone();
    for provider in PROVIDERS.split(' ') {
        // omp lists all the models of a provider that needs no key.
        served["providers"][provider] = json!({"baseUrl": url, "auth": "none"});
    }
    fs::write(&file, served.to_string())?;
    let listed = rpc_data(&sandbox, "get_available_models").await?;
    let models = listed["models"].as_array().into_iter().flatten();
    let bundled = models.filter(|model| model["provider"] != "mock");
    Ok(bundled.map(entry).collect())
}

fn entry(model: &Value) -> (String, Value) {
    let thinking = &model["thinking"];
    let mut inputs = model["input"].as_array().into_iter().flatten();
    let has_no_levels = model["reasoning"] == true && thinking.is_null();
    let facts = [
        ("name", model["name"].clone()),
        ("context", model["contextWindow"].clone()),
        ("output", model["maxTokens"].clone()),
        ("levels", thinking["efforts"].clone()),
        ("default", thinking["defaultLevel"].clone()),
        ("reasons", has_no_levels.then_some(true).into()),
        (
            "images",
            inputs.any(|it| it == "image").then_some(true).into(),
        ),
    ];
    let facts = facts.into_iter().filter(|(_, fact)| !fact.is_null());
    let name = format!("{}/{}", text(&model["provider"]), text(&model["id"]));
    (name, facts.collect())
}
