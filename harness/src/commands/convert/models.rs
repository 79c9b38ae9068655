//! The models that answered, with their APIs and the prices that their costs imply.

use fake_omp::timeline::Reply;
use serde_json::{Value, json};

use super::push;

pub(super) const DEFAULT_MODEL: &str = "mock/m1";
pub(super) const DEFAULT_API: &str = "openai-completions";
pub(super) const RESPONSES: &str = "openai-responses";

/// In the order of a timeline's `Usage`.
pub(super) const TOKEN_KINDS: [&str; 4] = ["input", "output", "cache_read", "cache_write"];

#[derive(Default)]
pub(super) struct Models(Vec<UsedModel>);

struct UsedModel {
    name: String,
    api: &'static str,
    cost: Value,
}

/// Whether it can stand in a scenario and on a command line.
pub(super) fn is_plain_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-:@+".contains(c);
    let has_parts = name.split_once('/').is_some_and(|(_, id)| !id.is_empty());
    has_parts && name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(is_plain)
}

pub(super) fn name_of(reply: &Reply) -> Option<&str> {
    reply.model.as_deref().filter(|name| is_plain_name(name))
}

/// The API that a scenario can name which is most like the reply's.
pub(super) fn api_of(reply: &Reply) -> &'static str {
    match reply.api.as_deref().unwrap_or_default() {
        api if api.ends_with("responses") => RESPONSES,
        api if api.starts_with("anthropic") => "anthropic-messages",
        _ => DEFAULT_API,
    }
}

impl Models {
    pub(super) fn add(&mut self, name: &str, api: &'static str) -> &mut Value {
        let place = self.0.iter().position(|model| model.name == name);
        let place = place.unwrap_or_else(|| {
            let (name, cost) = (name.into(), json!({}));
            self.0.push(UsedModel { name, api, cost });
            self.0.len() - 1
        });
        &mut self.0[place].cost
    }

    pub(super) fn add_named(&mut self, name: &str) {
        self.add(name, self.0.first().map_or(DEFAULT_API, |first| first.api));
    }

    pub(super) fn learn(&mut self, reply: &Reply) {
        if reply.api.is_none() {
            return;
        }
        let cost = self.add(name_of(reply).unwrap_or(DEFAULT_MODEL), api_of(reply));
        let usage = reply.usage.unwrap_or_default();
        for (place, kind) in TOKEN_KINDS.into_iter().enumerate() {
            let price = usage.dollars[place] / usage.tokens[place] as f64 * 1e6;
            let price = (price * 1e6).round() / 1e6;
            if price.is_finite() && price > 0.0 && cost.get(kind).is_none() {
                cost[kind] = price.into();
            }
        }
    }

    /// The first model's API and prices are the scenario's own.
    pub(super) fn describe(&self, scenario: &mut Value) {
        let Some((first, others)) = self.0.split_first() else {
            return;
        };
        if first.api != DEFAULT_API {
            scenario["api"] = first.api.into();
        }
        if first.cost != json!({}) {
            scenario["cost"] = first.cost.clone();
        }
        for model in others {
            let mut entry = json!({"name": model.name});
            if model.api != first.api {
                entry["api"] = model.api.into();
            }
            if model.cost != first.cost {
                entry["cost"] = model.cost.clone();
            }
            push(scenario, "model", entry);
        }
    }
}
