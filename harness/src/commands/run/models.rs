//! The models that one call of real omp is told of.

use std::path::Path;
use std::{fs, io};

use fake_omp::shared::argv::{CommandLine, Mode, without_thinking_level};
use fake_omp::shared::scenario::{Model, Scenario};

use super::journal;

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
    let find = |name: &str| {
        let same_id = listed
            .iter()
            .find(|it| it.id == name && !name.contains('/'));
        same_id.cloned().unwrap_or_else(|| scenario.model(name))
    };
    let chosen = of_the_turn(line).map(|name| find(&name));
    if let Some(model) = &chosen {
        journal::append(&home.join(NAMED_MODELS), &format!("{model}\n"))?;
    }
    let may_resume = line.has(&["resume", "session", "continue", "fork"])
        || (chosen.is_none() && !matches!(line.mode, Mode::Text | Mode::Json));
    let earlier = may_resume.then(|| fs::read_to_string(home.join(NAMED_MODELS)).ok());
    let earlier = earlier.flatten().unwrap_or_default();
    let lists = ROLE_FLAGS.iter().filter_map(|flag| line.value(flag));
    let of_roles = lists.flat_map(|it| it.split(',')).filter_map(plain_name);
    let others = of_roles.chain(earlier.lines()).map(find);
    let mut models = Vec::new();
    for model in chosen.into_iter().chain(listed.clone()).chain(others) {
        if !models.contains(&model) {
            models.push(model);
        }
    }
    Ok(models)
}

/// As `provider/id` or a bare id.
fn of_the_turn(line: &CommandLine) -> Option<String> {
    let model = line.value("model").and_then(plain_name)?;
    Some(match line.value("provider") {
        Some(provider) => {
            let id = model.strip_prefix(&format!("{provider}/")).unwrap_or(model);
            format!("{provider}/{id}")
        }
        None => model.into(),
    })
}

/// A model's name without its thinking level, unless it is a role or a pattern.
fn plain_name(name: &str) -> Option<&str> {
    let name = without_thinking_level(name.trim());
    let is_role = name.starts_with('@') || name.starts_with("pi/");
    let is_whole = name.split('/').all(|part| !part.is_empty());
    (is_whole && !is_role && !name.contains('*')).then_some(name)
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;

    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("--model opus", Some("opus"))]
    #[case("--model=a/b:high --models c", Some("a/b"))]
    #[case("--model a --model ollama/llama3:8b", Some("ollama/llama3:8b"))]
    #[case("--provider router --model vendor/m", Some("router/vendor/m"))]
    #[case("--provider a --model a/b", Some("a/b"))]
    #[case("--model @smol", None)]
    #[case("--model a/", None)]
    #[case("-p -- --model a", None)]
    #[case("--model", None)]
    fn the_model_is_read_as_omp_reads_it(#[case] line: &str, #[case] model: Option<&str>) {
        let argv: Vec<OsString> = line.split(' ').map(Into::into).collect();
        let line = CommandLine::of_version(&argv, "18.3.4");
        assert_eq!(of_the_turn(&line).as_deref(), model);
    }
}
