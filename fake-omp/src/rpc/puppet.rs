//! The `fake_*` commands, with which a test sets up any state and any race without a sleep.
//! Real omp answers each with `Unknown command`.

use std::rc::Rc;

use ompkit_protocol::link::{Row, Target};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::progress::PREAMBLE;
use super::{Host, MAIN, Thrown, required, start};
use crate::engine::message::merge;
use crate::engine::{Spawn, Spawner};

/// The fields of `fake_spawn`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Unasked {
    name: Option<String>,
    agent: Option<String>,
    task: Option<String>,
    parent_id: Option<String>,
}

impl Host {
    /// The commands that do not wait their turn.
    pub(super) async fn puppet_wait(&self, kind: &str, command: &Value) -> Result<(), Thrown> {
        match kind {
            "fake_release" => self.world.gates.release(required(command, "gate")?),
            "fake_held" => self.world.gates.held(required(command, "gate")?).await,
            _ => {
                let (id, status) = (required(command, "agentId")?, required(command, "status")?);
                self.until(|| self.row(id).is_some_and(|row| row.status == status))
                    .await;
            }
        }
        Ok(())
    }

    pub(super) async fn puppet(
        self: &Rc<Self>,
        kind: &str,
        command: &Value,
    ) -> Result<Option<Value>, Thrown> {
        let registered = || {
            let id = required(command, "agentId")?;
            self.row(id)
                .ok_or_else(|| format!("Unknown agent \"{id}\""))
        };
        match kind {
            "fake_spawn" => return self.spawn_unasked(read(fields(command))?).map(Some),
            "fake_registry" => return Ok(Some(self.inspect())),
            "fake_listening" if self.started().await => {}
            "fake_listening" => {
                return Err("The bridge is not running; see the warnings on stderr".into());
            }
            "fake_host" => *self.script.borrow_mut() = read(command["host"].clone())?,
            "fake_transcript" => self.plant(&read(fields(command))?)?,
            "fake_register" => {
                let id = required(command, "agentId")?;
                let file = self.transcript_file(id);
                self.register(altered(
                    &self.new_row(id, "parked", file.as_deref()),
                    command,
                )?);
            }
            "fake_update" => {
                let changed = altered(&registered()?, command)?;
                self.update(&changed.id.clone(), |row| *row = changed);
            }
            "fake_remove" => self.remove(&registered()?.id),
            "fake_park" => self.park(&registered()?.id)?,
            "fake_revive" => {
                let Row { id, generation, .. } = registered()?;
                self.revive(&Target { id, generation })?;
            }
            "fake_lifecycle" => {
                let file = command["sessionFile"].as_str().map(String::from);
                self.announce(
                    required(command, "agentId")?,
                    required(command, "agent")?,
                    file,
                );
            }
            "fake_tree" | "fake_detach" => {
                self.detached.set(kind == "fake_detach");
                self.adopt();
            }
            _ => return Err(format!("Unknown command: {kind}")),
        }
        Ok(None)
    }

    /// Starts a child as `task` would, though no model asked and none hears the result.
    fn spawn_unasked(self: &Rc<Self>, child: Unasked) -> Result<Value, Thrown> {
        let parent = match child.parent_id.as_deref().unwrap_or(MAIN) {
            MAIN => self.main(),
            id => Rc::clone(
                &self
                    .child(id)
                    .ok_or_else(|| format!("Agent \"{id}\" is not live"))?
                    .agent,
            ),
        };
        let request = Spawn {
            name: child.name,
            agent: child.agent.unwrap_or_else(|| "task".into()),
            task: format!("{PREAMBLE}{}", child.task.as_deref().unwrap_or("Work.")),
            call_id: format!("fake_{}", self.world.clock.short_id()),
            index: 0,
            detached: true,
        };
        let (id, run) = Rc::clone(self).spawn(&parent, request);
        start(async { drop(run.await) });
        Ok(json!({ "agentId": id }))
    }

    fn inspect(&self) -> Value {
        let latches = self.latches.borrow();
        json!({
            "agents": self.registry.borrow().rows(),
            "latched": self.is_latched(),
            "scans": latches.scans,
            "lookups": latches.lookups,
            "sidecarPid": self.link.borrow().pid,
            "log": self.log().to_string_lossy(),
        })
    }
}

/// A command without the fields that address it.
fn fields(command: &Value) -> Value {
    let all = command.as_object().into_iter().flatten();
    let own = all.filter(|(key, _)| !matches!(key.as_str(), "id" | "type" | "agentId"));
    Value::Object(
        own.map(|(key, value)| (key.clone(), value.clone()))
            .collect(),
    )
}

fn read<T: DeserializeOwned>(value: Value) -> Result<T, Thrown> {
    serde_json::from_value(value).map_err(|error| error.to_string())
}

/// The row, with the fields that the command gives.
fn altered(row: &Row, command: &Value) -> Result<Row, Thrown> {
    let (mut row, changes) = (json!(row), fields(command));
    let mut keys = changes
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, _)| key);
    if let Some(key) = keys.find(|key| row.get(key).is_none() || *key == "generation") {
        return Err(format!(
            "`{key}` is not a field of a row that can be set; `fake_registry` shows them"
        ));
    }
    merge(&mut row, changes);
    read(row)
}
