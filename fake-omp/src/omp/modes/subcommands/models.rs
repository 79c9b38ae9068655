//! `omp models`.

use crate::omp::cli::Probe;
use crate::omp::world::World;
use crate::shared::exit::EarlyExit;
use crate::shared::json::{Json, Object, object};
use crate::shared::release::MODEL_KINDS;
use crate::shared::scenario::Model;

const HEADINGS: [&str; 5] = ["model", "context", "max-out", "thinking", "images"];

pub(super) fn run(world: &World, probe: &Probe) -> Result<String, EarlyExit> {
    let (finds, pattern) = match probe.word(0) {
        Some(action @ ("ls" | "list" | "refresh" | "find")) => (action == "find", probe.word(1)),
        pattern => (false, pattern),
    };
    let pattern = pattern.unwrap_or_default();
    if finds && pattern.trim().is_empty() {
        return Err(EarlyExit::omp(
            "`omp models find` requires a search substring",
        ));
    }
    let (scenario, wanted) = (&world.scenario, pattern.to_lowercase());
    let mut models = scenario.offered_with(scenario.models(), &world.release);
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
        let tables: Vec<_> = providers.map(|models| table(world, models)).collect();
        tables.join("\n")
    })
}

/// Sorts as JavaScript's `localeCompare` does: punctuation first, and with no regard to case.
fn collated(name: &str) -> Vec<(usize, char)> {
    let rank = |c: char| ("_-:./".find(c).unwrap_or(usize::MAX), c);
    name.to_lowercase().chars().map(rank).collect()
}

fn describe(world: &World, model: &Model) -> Object {
    let abilities = model.abilities(&world.release);
    let levels = Some(&abilities.levels).filter(|levels| !levels.is_empty());
    object! {
        "provider": &model.provider,
        "kind": world.release.has(MODEL_KINDS).then_some("chat"),
        "id": &model.id,
        "selector": model.to_string(),
        "name": &abilities.name,
        "contextWindow": abilities.context_window,
        "maxTokens": abilities.max_tokens,
        "reasoning": abilities.reasons,
        "thinking": Json::of(&levels),
        "input": abilities.inputs(),
        "cost": model.cost.described(),
    }
}

fn cells(world: &World, model: &Model) -> [String; 5] {
    let abilities = model.abilities(&world.release);
    let levels = Json::of(&abilities.levels);
    let levels: Vec<_> = levels.items().iter().filter_map(Json::as_str).collect();
    let thinking = match levels.join(",") {
        levels if !levels.is_empty() => levels,
        _ if abilities.reasons => "yes".into(),
        _ => "-".into(),
    };
    let images = if abilities.images { "yes" } else { "no" };
    let [context, output] = [abilities.context_window, abilities.max_tokens].map(rounded);
    [model.id.clone(), context, output, thinking, images.into()]
}

/// A number of tokens as omp shows it: `8.2K`, `128K`, `1M`.
fn rounded(tokens: u64) -> String {
    let (number, unit) = match tokens {
        ..1_000 => return tokens.to_string(),
        1_000..1_000_000 => (tokens as f64 / 1e3, 'K'),
        _ => (tokens as f64 / 1e6, 'M'),
    };
    if number < 10.0 {
        return format!("{}{unit}", format!("{number:.1}").trim_end_matches(".0"));
    }
    format!("{}{unit}", number.round())
}

/// The boxed table of one provider's models.
fn table(world: &World, models: &[Model]) -> String {
    let mut rows = vec![HEADINGS.map(String::from)];
    rows.extend(models.iter().map(|model| cells(world, model)));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; 5] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let rule = |[left, middle, right]: [&str; 3]| {
        let inside = widths.map(|width| "─".repeat(width + 2)).join(middle);
        format!("{left}{inside}{right}")
    };
    let line = |[id, context, output, thinking, images]: &[String; 5]| {
        let [a, b, c, d, e] = widths;
        format!("│ {id:a$} │ {context:>b$} │ {output:>c$} │ {thinking:d$} │ {images:e$} │")
    };
    let mut lines = vec![
        format!("{} ({})", models[0].provider, models.len()),
        rule(["┌", "┬", "┐"]),
        line(&rows[0]),
        rule(["├", "┼", "┤"]),
    ];
    lines.extend(rows[1..].iter().map(line));
    lines.push(rule(["└", "┴", "┘"]));
    lines.join("\n") + "\n"
}
