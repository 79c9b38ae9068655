//! The `fake_*` commands, with which a test sets up any state and any race without a sleep.
//! Real omp answers each with `Unknown command`.

use ompkit_protocol::link::{Row, Target};
use serde::Deserialize;

use super::frame::{CommandResult, DONE};
use super::request::parse;
use super::server::RpcServer;
use crate::omp::engine::start;
use crate::omp::engine::subagents::{Brief, DEFAULT_AGENT, MAIN, plant, transcript_file};
use crate::omp::world::Thrown;
use crate::shared::json::{Json, Object, object};

#[derive(Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub(super) enum Urgent {
    #[serde(rename = "fake_release")]
    Release { gate: String },
    #[serde(rename = "fake_held")]
    Held { gate: String },
    #[serde(rename = "fake_wait")]
    Wait { agent_id: String, status: String },
}

/// The `fake_*` commands. Those that take the fields of something else are given them as they came.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub(super) enum Control {
    #[serde(rename = "fake_spawn")]
    Spawn(Object),
    #[serde(rename = "fake_registry")]
    Registry,
    #[serde(rename = "fake_listening")]
    Listening,
    #[serde(rename = "fake_host")]
    Host { host: Json },
    #[serde(rename = "fake_transcript")]
    Transcript(Object),
    #[serde(rename = "fake_register")]
    Register {
        agent_id: String,
        #[serde(flatten)]
        fields: Object,
    },
    #[serde(rename = "fake_update")]
    Update {
        agent_id: String,
        #[serde(flatten)]
        fields: Object,
    },
    #[serde(rename = "fake_remove")]
    Remove { agent_id: String },
    #[serde(rename = "fake_park")]
    Park { agent_id: String },
    #[serde(rename = "fake_revive")]
    Revive { agent_id: String },
    #[serde(rename = "fake_lifecycle")]
    Lifecycle {
        agent_id: String,
        agent: String,
        session_file: Option<String>,
    },
    #[serde(rename = "fake_tree")]
    Tree,
    #[serde(rename = "fake_detach")]
    Detach,
}

/// The fields of `fake_spawn`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct NewChild {
    name: Option<String>,
    agent: Option<String>,
    task: Option<String>,
    parent_id: Option<String>,
}

pub(super) async fn execute_urgent(server: &RpcServer, urgent: Urgent) -> CommandResult {
    let (gates, registry) = (&server.world.gates, &server.subagents.registry);
    match urgent {
        Urgent::Release { gate } => gates.release(&gate),
        Urgent::Held { gate } => gates.held(&gate).await,
        Urgent::Wait { agent_id, status } => {
            let has_status = || {
                registry
                    .row(&agent_id)
                    .is_some_and(|it| it.status == status)
            };
            registry.until(has_status).await;
        }
    }
    DONE
}

pub(super) async fn execute(server: &RpcServer, command: Control) -> CommandResult {
    let (subagents, registry) = (&server.subagents, &server.subagents.registry);
    let registered = |id: &str| registry.row(id).ok_or(format!("Unknown agent \"{id}\""));
    let main = subagents.main();
    match command {
        Control::Spawn(fields) => return spawn(server, parse(&fields.into())?),
        Control::Registry => return Ok(inspect(server).into()),
        Control::Listening => {
            if !server.extension.started().await {
                return Err("The bridge is not running; see the warnings on stderr".into());
            }
        }
        Control::Host { host } => *server.world.host.borrow_mut() = parse(&host)?,
        Control::Transcript(fields) => {
            let transcript = parse(&fields.into())?;
            plant(&server.world, &main.session.borrow(), &transcript)?;
        }
        Control::Register { agent_id, fields } => {
            let file = transcript_file(&main.session.borrow(), &agent_id);
            let row = registry.new_row(&agent_id, "parked", file.as_deref());
            registry.register(altered(&row, fields)?);
        }
        Control::Update { agent_id, fields } => {
            let changed = altered(&registered(&agent_id)?, fields)?;
            registry.update(&agent_id, |row| *row = changed);
        }
        Control::Remove { agent_id } => registry.remove(&registered(&agent_id)?.id),
        Control::Park { agent_id } => subagents.park(&registered(&agent_id)?.id)?,
        Control::Revive { agent_id } => {
            let Row { id, generation, .. } = registered(&agent_id)?;
            subagents.revive(&Target { id, generation })?;
        }
        Control::Lifecycle {
            agent_id,
            agent,
            session_file,
        } => {
            registry.announce(&agent_id, &agent, session_file);
        }
        Control::Tree => server.extension.set_detached(false),
        Control::Detach => server.extension.set_detached(true),
    }
    DONE
}

/// Starts a child as `task` would, though no model asked and none hears the result.
fn spawn(server: &RpcServer, child: NewChild) -> CommandResult {
    let id = child.parent_id.as_deref().unwrap_or(MAIN);
    let subagents = &server.subagents;
    let parent = subagents.live(id);
    let parent = parent.ok_or_else(|| format!("Agent \"{id}\" is not live"))?;
    let brief = Brief::first(
        child.agent.as_deref().unwrap_or(DEFAULT_AGENT),
        child.task.as_deref().unwrap_or("Work."),
        format!("fake_{}", server.world.clock.short_id()),
    );
    let (progress, run) = subagents.spawn(&parent, child.name.as_deref(), brief);
    start(async { drop(run.await) });
    Ok(object! {"agentId": progress.id}.into())
}

fn inspect(server: &RpcServer) -> Object {
    object! {
        "agents": Json::of(&server.subagents.registry.rows()),
        "latched": server.subagents.is_latched(),
        "scans": server.subagents.roster.scans(),
        "lookups": server.extension.lookups(),
        "sidecarPid": Json::of(&server.extension.sidecar_pid()),
        "log": server.extension.log().as_path(),
    }
}

/// The row, with the fields that the command gives.
fn altered(row: &Row, changes: Object) -> Result<Row, Thrown> {
    let row: Object = parse(&Json::of(row))?;
    let fixed = |key: &&str| row[*key].is_undefined() || *key == "generation";
    if let Some(key) = changes.iter().map(|(key, _)| key).find(fixed) {
        return Err(format!(
            "`{key}` is not a field of a row that can be set; `fake_registry` shows them"
        ));
    }
    parse(&row.and(changes).into())
}
