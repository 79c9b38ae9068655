//! `omp models`.

use crate::omp::cli::Probe;
use crate::omp::provider::CONTEXT_WINDOW;
use crate::omp::world::World;
use crate::shared::exit::Exit;
use crate::shared::json::{Json, Object, object};
use crate::shared::release::MODEL_KINDS;
use crate::shared::scenario::Model;

/// The headings and cells after a model's id. Every model of a scenario has the same.
const HEADINGS: &str = "│ context │ max-out │ thinking │ images │";
const CELLS: &str = "│    128K │    8.2K │ -        │ no     │";

pub(super) fn run(world: &World, probe: &Probe) -> Result<String, Exit> {
    let (finds, pattern) = match probe.word(0) {
        Some(action @ ("ls" | "list" | "refresh" | "find")) => (action == "find", probe.word(1)),
        pattern => (false, pattern),
    };
    let pattern = pattern.unwrap_or_default();
    if finds && pattern.trim().is_empty() {
        return Err(Exit::omp("`omp models find` requires a search substring"));
    }
    let (mut models, wanted) = (world.scenario.models(), pattern.to_lowercase());
    let of_provider = |model: &Model| model.provider.to_lowercase() == wanted;
    if !finds && models.iter().any(of_provider) {
        models.retain(of_provider)
    } else {
        models.retain(|model| model.to_string().to_lowercase().contains(&wanted))
    }
    models.sort_by_cached_key(|model| [&model.provider, &model.id].map(|name| collated(name)));
    Ok(if probe.json {
        let models: Json = models.iter().map(|model| describe(world, model)).collect();
        format!("{}\n", Json::from(object! {"models": models}))
    } else if models.is_empty() {
        format!("No models matching \"{pattern}\"\n")
    } else {
        let providers = models.chunk_by(|a, b| a.provider == b.provider);
        providers.map(table).collect::<Vec<_>>().join("\n")
    })
}

/// Sorts as JavaScript's `localeCompare` does: punctuation first, and with no regard to case.
fn collated(name: &str) -> Vec<(usize, char)> {
    let rank = |c: char| ("_-:./".find(c).unwrap_or(usize::MAX), c);
    name.to_lowercase().chars().map(rank).collect()
}

fn describe(world: &World, model: &Model) -> Object {
    object! {
        "provider": &model.provider,
        "kind": world.release.has(MODEL_KINDS).then_some("chat"),
        "id": &model.id,
        "selector": model.to_string(),
        "name": &model.id,
        "contextWindow": CONTEXT_WINDOW,
        "maxTokens": Model::MAX_TOKENS,
        "reasoning": false,
        "thinking": Json::Null,
        "input": vec!["text"],
        "cost": model.cost.described(),
    }
}

/// The boxed table of one provider's models.
fn table(models: &[Model]) -> String {
    let widths = models.iter().map(|model| model.id.chars().count());
    let width = widths.fold("model".len(), usize::max);
    let headings = format!("│ {:width$} {HEADINGS}", "model");
    let rule = |[left, middle, right]: [char; 3]| {
        let inside = headings.trim_matches('│').chars();
        let line: String = inside
            .map(|c| if c == '│' { middle } else { '─' })
            .collect();
        format!("{left}{line}{right}")
    };
    let mut lines = vec![
        format!("{} ({})", models[0].provider, models.len()),
        rule(['┌', '┬', '┐']),
        headings.clone(),
        rule(['├', '┼', '┤']),
    ];
    let row = |model: &Model| format!("│ {:width$} {CELLS}", model.id);
    lines.extend(models.iter().map(row));
    lines.push(rule(['└', '┴', '┘']));
    lines.join("\n") + "\n"
}
