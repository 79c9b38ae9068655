//! The calls that the sidecar makes into omp, and the hooks that they rest on.

use std::rc::Rc;

use ompkit_protocol::link::{Hook as State, Op, Outcome, Probe, Row, Target};

use super::messages::{fitting, usage};
use super::{Host, MAIN, Thrown};
use crate::engine::Spawn;
use crate::host_script::{Hook, Lookup, Point, Release};

/// How much of a child's conversation goes into one reply.
const MESSAGES_BYTES: usize = 4 << 20;

impl Host {
    fn hook(&self, hook: Hook) -> State {
        let (script, args) = (self.script.borrow(), &self.world.args);
        let tool = match hook {
            Hook::Read => Some("read"),
            Hook::Task => Some("task"),
            _ => None,
        };
        let left_out = |tool| {
            let lacks = |tools: &Vec<String>| !tools.iter().any(|name| name == tool);
            self.world.release.hides_tools && args.tools.as_ref().map_or(args.no_tools, lacks)
        };
        if tool.is_some() && (!self.sees_registry() || self.row(MAIN).is_none()) {
            State::NotReady
        } else if script.missing.contains(&hook) || tool.is_some_and(left_out) {
            State::Missing
        } else if script.changed.contains(&hook) {
            State::Changed
        } else {
            State::Ok
        }
    }

    pub(super) fn sees_registry(&self) -> bool {
        self.hook(Hook::AgentRegistry) == State::Ok
    }

    pub(super) fn probe(&self) -> Probe {
        Probe {
            registry: self.hook(Hook::AgentRegistry),
            discover_agents: self.hook(Hook::DiscoverAgents),
            follow_up_turn: self.hook(Hook::RunSubagentFollowUpTurn),
            finalize: self.hook(Hook::FinalizeSubagentLifecycle),
            interrupt_label: self.hook(Hook::UserInterruptLabel),
            read_tool: self.hook(Hook::Read),
            task_tool: self.hook(Hook::Task),
            load_messages: self.hook(Hook::LoadSessionMessagesReadOnly),
        }
    }

    pub(super) async fn call(self: &Rc<Self>, session_id: &str, op: Op) -> Outcome {
        let checked = async {
            if op != Op::Probe {
                self.pass(Point::Call).await?;
                if self.session_id().as_deref() != Some(session_id) {
                    return Ok(Outcome::Moved);
                }
            }
            if hooks_of(&op)
                .iter()
                .any(|&hook| self.hook(hook) != State::Ok)
            {
                return Ok(Outcome::Unavailable {
                    probe: self.probe(),
                });
            }
            if let Some((target, fits)) = target_of(&op)
                && !self.row_of(target).is_some_and(|row| fits(&row))
            {
                return Ok(Outcome::Moved);
            }
            self.act(op).await
        };
        checked
            .await
            .unwrap_or_else(|message| Outcome::Failed { message })
    }

    async fn act(self: &Rc<Self>, op: Op) -> Result<Outcome, Thrown> {
        let messages = |target: &Target| {
            self.row_of(target)
                .map_or(Vec::new(), |row| self.messages_of(&row))
        };
        Ok(match op {
            Op::Probe => Outcome::Probed {
                probe: self.probe(),
            },
            Op::Definitions => {
                self.pass(Point::Definitions).await?;
                Outcome::Definitions {
                    definitions: self.definitions(),
                }
            }
            Op::Steer {
                ref target,
                ref text,
            }
            | Op::FollowUp {
                ref target,
                ref text,
            } => {
                Self::queue_for_child(self.revive(target)?, text, matches!(op, Op::Steer { .. }));
                Outcome::Done
            }
            Op::Turn {
                target,
                text,
                agent,
            } => {
                if self.child(&target.id).is_none() {
                    self.pass(Point::Revive).await?;
                }
                let request = Spawn {
                    name: None,
                    agent,
                    task: text,
                    call_id: String::new(),
                    index: 0,
                    detached: true,
                };
                let result = self.assign(&self.revive(&target)?, &request).await;
                Outcome::Turned {
                    output: result.output,
                    exit_code: Some(result.exit_code.into()),
                    aborted: result.aborted,
                }
            }
            Op::KillLive { target } => {
                self.pass(Point::Release).await?;
                if self.row_of(&target).is_some() {
                    self.kill(&target.id).await;
                }
                Outcome::Done
            }
            Op::Release { target } => {
                self.pass(Point::Release).await?;
                self.release(&target);
                Outcome::Done
            }
            Op::Lookup => self.lookup().await,
            Op::Messages {
                target,
                offset,
                limit,
            } => {
                let all = messages(&target);
                let wanted = all.iter().skip(offset as usize).take(limit as usize);
                Outcome::Messages {
                    total: all.len() as u64,
                    messages: fitting(wanted, MESSAGES_BYTES),
                }
            }
            Op::Usage { target } => Outcome::Usage {
                usage: usage(messages(&target).iter()),
            },
        })
    }

    fn release(&self, target: &Target) {
        let release = self.script.borrow().release;
        match (self.row_of(target), release) {
            (None, _) | (_, Release::Ignored) => {}
            (Some(_), Release::Works) => self.terminate(&target.id),
            (Some(row), Release::Undone) => {
                self.update(&row.id, |row| row.status = "aborted".into());
                self.remove(&row.id);
                self.register(row);
            }
        }
    }

    async fn lookup(&self) -> Outcome {
        self.latches.borrow_mut().lookups += 1;
        let error = self.pass(Point::Lookup).await.err();
        if error.is_none() && self.script.borrow().lookup == Lookup::Works {
            self.scan();
        }
        let latched = self.is_latched() && self.hook(Hook::PersistedRosterLatches) == State::Ok;
        Outcome::LookedUp { latched, error }
    }
}

fn hooks_of(op: &Op) -> &'static [Hook] {
    use Hook::AgentRegistry as Registry;
    match op {
        Op::Probe => &[],
        Op::Definitions => &[Hook::DiscoverAgents],
        Op::Steer { .. } | Op::FollowUp { .. } => &[Registry],
        Op::Turn { .. } => &[Registry, Hook::RunSubagentFollowUpTurn],
        Op::KillLive { .. } => &[
            Registry,
            Hook::FinalizeSubagentLifecycle,
            Hook::UserInterruptLabel,
        ],
        Op::Release { .. } => &[Registry, Hook::Task],
        Op::Lookup => &[Registry, Hook::Read],
        Op::Messages { .. } | Op::Usage { .. } => &[Registry, Hook::LoadSessionMessagesReadOnly],
    }
}

/// What a target's row must be like.
type Condition = fn(&Row) -> bool;

fn target_of(op: &Op) -> Option<(&Target, Condition)> {
    Some(match op {
        Op::Probe | Op::Definitions | Op::Lookup => return None,
        Op::Steer { target, .. } | Op::FollowUp { target, .. } | Op::KillLive { target } => {
            (target, |row| row.live && row.status != "aborted")
        }
        Op::Turn { target, .. } => (target, |row| row.status != "aborted"),
        Op::Release { target } => (target, |row| !row.live && row.status != "aborted"),
        Op::Messages { target, .. } | Op::Usage { target } => (target, |_| true),
    })
}
