//! What the catalogue says of a call: whether the agent has the tool, what its schema is, and
//! whether the fake plays it.

use super::arguments::{self, Owner};
use super::{Call, EDIT, NoResult};
use crate::omp::engine::Agent;
use crate::omp::world::World;
use crate::shared::argv::Mode;
use crate::shared::catalogue::{PARAMETERS, TOOLS};
use crate::shared::json::{Json, Object};
use crate::shared::release::REPLACING_MODELS;
use crate::shared::scenario::EditMode;
use crate::shared::staging::Treatment;
use crate::shared::tools::facts;

/// Whether the mode and the flags give the main agent this tool. One that is not omp's needs only the flags.
pub(crate) fn is_offered_to_main(world: &World, name: &str) -> bool {
    let is_enabled = match &world.args.tools {
        Some(tools) => tools.iter().any(|tool| tool == name),
        None => !world.args.no_tools,
    };
    let mode = match world.args.mode {
        Mode::Rpc => "rpc",
        Mode::RpcUi => "rpc-ui",
        Mode::Acp => "acp",
        _ => "print",
    };
    is_enabled && is_offered_in(world, mode, name)
}

fn is_offered_in(world: &World, mode: &str, name: &str) -> bool {
    let offers = |facts: Json| facts["modes"].items().iter().any(|it| it == mode);
    facts(&world.release, name).is_none_or(offers)
}

impl Agent {
    pub(crate) fn has_tool(&self, name: &str) -> bool {
        let is_offered = match self.id {
            Some(_) => {
                is_offered_in(&self.world, "subagent", name)
                    && self.bundled.get().is_none_or(|it| it.offers(name))
            }
            None => is_offered_to_main(&self.world, name),
        };
        is_offered && (super::ToolSpec::of(name).is_offered)(self)
    }

    /// Whether `edit` takes `old_string` and `new_string`.
    pub(super) fn edits_by_replacing(&self) -> bool {
        let model = self.models.current().to_string().to_lowercase();
        let mut families = self.world.release.list(REPLACING_MODELS);
        self.world.scenario.settings.edit_mode == Some(EditMode::Replace)
            || families.any(|family| model.contains(family))
    }

    /// Whether files are shown with the tag and the line numbers that omp's default `edit` needs.
    pub(crate) fn tags_files(&self) -> bool {
        !self.edits_by_replacing() && self.has_tool(EDIT.name)
    }
}

/// The arguments as the tool gets them.
pub(super) fn checked_arguments(agent: &Agent, call: &Call) -> Result<Object, NoResult> {
    let (name, host) = (call.name.as_str(), agent.out.frontend.host());
    if let Some(schema) = host.and_then(|host| host.schema_of(name)) {
        return arguments::check(name, &schema, Owner::Host, &call.args);
    }
    let Some(facts) = facts(&agent.world.release, name).filter(|_| agent.has_tool(name)) else {
        return Ok(call.args.clone());
    };
    let schema = match &facts["replace"] {
        replacing @ Json::Object(_) if agent.edits_by_replacing() => replacing,
        _ => &facts["parameters"],
    };
    match arguments::check(name, schema, Owner::Omp, &call.args) {
        Err(NoResult::Thrown(_)) if call.spec.is_lenient => Ok(call.args.clone()),
        Err(stop) => Err(stop),
        Ok(mut args) => {
            (call.spec.fill_defaults)(&mut args);
            Ok(args)
        }
    }
}

/// Refuses one of omp's tools, or a parameter that is given, unless its class allows it.
pub(super) fn require_played(
    world: &World,
    call: &Call,
    treatment: Treatment,
) -> Result<(), NoResult> {
    if !TOOLS.class(&call.name).is_allowed() {
        return Err(NoResult::Unplayed(format!("the tool `{}`", call.name)));
    }
    // Outside a workspace, an `edit` in any form is staged and changes nothing.
    if treatment == Treatment::Staged && call.name == EDIT.name {
        return Ok(());
    }
    require_fields(world, &call.name, &call.args)
}

fn require_fields(world: &World, owner: &str, fields: &Object) -> Result<(), NoResult> {
    for (key, value) in fields.iter() {
        let row = format!("{owner}.{key}");
        if PARAMETERS.entry(&world.release, &row).is_none() {
            continue;
        } else if !PARAMETERS.class(&row).is_allowed() {
            return Err(NoResult::Unplayed(format!("the parameter `{row}`")));
        }
        for inner in value.items().iter().chain([value]) {
            if let Json::Object(inner) = inner {
                require_fields(world, &row, inner)?;
            }
        }
    }
    Ok(())
}
