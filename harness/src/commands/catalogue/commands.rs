//! omp's slash commands, from `get_available_commands` in an empty project.

use serde_json::{Value, json};

use super::{Entries, LIMIT, rpc_data};
use crate::client::Outcome;
use crate::client::frame::text;
use crate::host::sandbox::Sandbox;
use crate::host::target::Target;

/// The facts are the command as omp lists it, less its name and every description.
pub(super) async fn take(target: &Target) -> Outcome<Entries> {
    let sandbox = Sandbox::new(target, "", LIMIT).await?;
    let listed = rpc_data(&sandbox, "get_available_commands").await?;
    let commands = listed["commands"].as_array().into_iter().flatten();
    Ok(commands.map(entry).collect())
}

fn entry(command: &Value) -> (String, Value) {
    let mut facts = kept(command, &["aliases", "input", "source"]);
    if let Some(subcommands) = command["subcommands"].as_array() {
        let subcommands = subcommands.iter().map(|it| kept(it, &["name", "usage"]));
        facts["subcommands"] = subcommands.collect();
    }
    (text(&command["name"]).into(), facts)
}

fn kept(object: &Value, keys: &[&str]) -> Value {
    let mut kept = json!({});
    for &key in keys.iter().filter(|&&key| !object[key].is_null()) {
        kept[key] = object[key].clone();
    }
    kept
}
