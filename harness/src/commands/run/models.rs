//! The models that one call of real omp is told of.

use std::path::Path;
use std::{fs, io};

use fake_omp::shared::argv::{CommandLine, without_thinking_level};
use fake_omp::shared::scenario::{Model, Scenario};
use ompkit_protocol::file::append_privately;

/// The flags that name a model, beside `--model`.
const ROLE_FLAGS: [&str; 6] = [
    "smol",
    "slow",
    "plan",
    "prewalk-into",
    "plan-yolo-into",
    "models",
];

/// The models that calls have named, in `FAKE_OMP_HOME`. A resumed session asks for its own again.
const NAMED_MODELS: &str = "named-models";

/// The scenario's models and, unless it closes that list, the driver's. The first is the default.
pub(super) fn served(
    scenario: &Scenario,
    line: &CommandLine,
    home: &Path,
) -> io::Result<Vec<Model>> {
    let listed = scenario.models();
    if !scenario.settings.models.is_empty() {
        return Ok(listed);
    }
    let first = scenario.first_model(&line.model_flags());
    let is_chosen = line.has(&["model", "models", "provider"]);
    if let Some(model) = first.as_ref().filter(|_| is_chosen) {
        append_privately(&home.join(NAMED_MODELS), format!("{model}\n").as_bytes())?;
    }
    let given = line
        .value("model")
        .and_then(|name| scenario.model_named(name));
    let may_resume = line.resumes() || (given.is_none() && !line.mode.is_print());
    let earlier = may_resume.then(|| fs::read_to_string(home.join(NAMED_MODELS)).ok());
    let earlier = earlier.flatten().unwrap_or_default();
    let lists = ROLE_FLAGS.iter().filter_map(|flag| line.value(flag));
    let of_roles = lists
        .flat_map(|it| it.split(','))
        .map(without_thinking_level);
    let others = of_roles
        .chain(earlier.lines())
        .filter_map(|name| scenario.model_named(name));
    let mut models = Vec::new();
    for model in first.into_iter().chain(listed).chain(others) {
        if !models.contains(&model) {
            models.push(model);
        }
    }
    Ok(models)
}
