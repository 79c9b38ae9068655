//! The model with which a launch begins. Where omp would choose by its own ranking, the fake refuses.

use crate::omp::cli::Args;
use crate::omp::config::value_at;
use crate::shared::exit::{EarlyExit, not_modelled};
use crate::shared::json::Json;
use crate::shared::origin::omp_variable;
use crate::shared::release::Release;
use crate::shared::scenario::{Model, Scenario};

/// The roles that have the default model until they are given another.
const ROLES: [&str; 4] = ["default", "smol", "slow", "plan"];

/// The model that `--model` and `--provider` name, or else the first of `--models`. `settings` are the
/// layers of omp's configuration.
pub(super) fn of_launch(
    args: &Args,
    scenario: &Scenario,
    settings: &[Json],
    release: &Release,
) -> Result<Model, EarlyExit> {
    let (listed, wanted) = (scenario.models(), args.model_flags.name.as_deref());
    let offered = || scenario.offered_with(listed.clone(), release).len();
    let refused = |what: &str| Err(EarlyExit::fake(not_modelled(what)));
    let role = wanted.and_then(|it| it.strip_prefix('@').or(it.strip_prefix("pi/")));
    if let Some(role) = role {
        if !ROLES.contains(&role) || is_assigned(role, args, settings) || offered() > listed.len() {
            return refused(&format!("finding the model of the role `{role}`"));
        }
        return Ok(listed[0].clone());
    } else if args.has_model_pattern && wanted.is_none() && offered() > 1 {
        return refused("a pattern in `--models`");
    }
    let wanted = wanted.unwrap_or_default();
    let Some(model) = scenario.first_model(&args.model_flags) else {
        let known: Vec<String> = listed.iter().map(Model::to_string).collect();
        return Err(EarlyExit::omp(format!(
            "Model \"{wanted}\" not found\n\nThe scenario's `models` are {}",
            known.join(", ")
        )));
    };
    let is_exact = ["", "default", &model.id, &model.to_string()].contains(&wanted);
    if !is_exact && !scenario.settings.models.is_empty() && offered() > listed.len() {
        return refused(&format!(
            "finding `{wanted}` among a well-known provider's models"
        ));
    }
    Ok(model)
}

fn is_assigned(role: &str, args: &Args, settings: &[Json]) -> bool {
    let (key, variable) = (
        format!("modelRoles.{role}"),
        format!("PI_{}_MODEL", role.to_uppercase()),
    );
    args.flags.contains(&role)
        || omp_variable(&variable).is_some()
        || settings
            .iter()
            .any(|layer| !value_at(layer, &key).is_undefined())
}
