//! The calls that the sidecar makes into omp, and the hooks that they rest on.

use std::fs;
use std::rc::Rc;
use std::time::SystemTime;

use ompkit_protocol::link::{FromHost, Hook as State, Op, Outcome, Probe, Row, Target};
use serde_json::Value;

use super::messages::{assistant, fitting, usage};
use super::{Host, MAIN, Thrown, start};
use crate::engine::Spawn;
use crate::engine::message::texts;
use crate::host_script::{Hook, Lookup, Point, Release};

/// How much of a child's conversation goes into one reply.
const MESSAGES_BYTES: usize = 1 << 20;

/// The conversation that was read last, kept so that its next page does not load it again.
pub(super) struct LastRead {
    /// Its transcript's path, size and time of change.
    stamp: (String, u64, SystemTime),
    messages: Rc<[Value]>,
}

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
            Op::Steer { target, text } => {
                Self::queue_for_child(self.revive(&target)?, &text, true);
                Outcome::Done
            }
            Op::FollowUp { target, text } => {
                let child = self.revive(&target)?;
                // A prompt is only queued while the child works, and is never taken for a command.
                let prompts = self.script.borrow().worker_threads
                    && !child.agent.is_streaming()
                    && !text.starts_with('/');
                match prompts {
                    true => start(async move { child.agent.prompt(&text).await }),
                    false => Self::queue_for_child(child, &text, false),
                }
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
                if self.script.borrow().plain_turns {
                    return self.plain_turn(&target, &text).await;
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
                    self.reopen_later(&target);
                }
                Outcome::Done
            }
            Op::Release { target } | Op::ReleaseLive { target } => {
                self.pass(Point::Release).await?;
                self.release(&target).await;
                Outcome::Done
            }
            Op::Lookup => self.lookup().await,
            Op::Messages {
                target,
                offset,
                limit,
            } => {
                let all = self.conversation(&target);
                let wanted = all.iter().skip(offset as usize).take(limit as usize);
                Outcome::Messages {
                    total: all.len() as u64,
                    messages: fitting(wanted, MESSAGES_BYTES),
                }
            }
            Op::Usage { target } => Outcome::Usage {
                usage: usage(self.conversation(&target).iter()),
            },
        })
    }

    fn conversation(&self, target: &Target) -> Rc<[Value]> {
        let Some(row) = self.row_of(target) else {
            return Rc::default();
        };
        let stamp = row.session_file.clone().and_then(|file| {
            let found = fs::metadata(&file).ok()?;
            Some((file, found.len(), found.modified().ok()?))
        });
        if let Some(last) = &self.link.borrow().last_read
            && stamp.as_ref() == Some(&last.stamp)
        {
            return Rc::clone(&last.messages);
        }
        let messages: Rc<[Value]> = self.messages_of(&row).into();
        self.link.borrow_mut().last_read = stamp.map(|stamp| LastRead {
            stamp,
            messages: Rc::clone(&messages),
        });
        messages
    }

    async fn plain_turn(self: &Rc<Self>, target: &Target, text: &str) -> Result<Outcome, Thrown> {
        let child = self.revive(target)?;
        child.agent.prompt(text).await;
        let session = child.agent.session.borrow();
        let last = assistant(session.messages()).last();
        let ended_by = |reason: &str| last.is_some_and(|message| message["stopReason"] == reason);
        Ok(Outcome::Turned {
            output: last.into_iter().flat_map(texts).collect(),
            exit_code: Some((ended_by("aborted") || ended_by("error")).into()),
            aborted: ended_by("aborted"),
        })
    }

    /// The lifecycle manager's release, of a child that is live or not.
    async fn release(self: &Rc<Self>, target: &Target) {
        let release = self.script.borrow().release;
        if self.row_of(target).is_none() || release == Release::Ignored {
            return;
        }
        match self.child(&target.id) {
            Some(_) => self.kill(&target.id).await,
            None => self.terminate(&target.id),
        }
        match release {
            Release::Undone => self.reopen(target),
            _ => self.reopen_later(target),
        }
    }

    /// Stages [`Release::Reopened`] for a child that has just been killed.
    fn reopen_later(self: &Rc<Self>, target: &Target) {
        if self.script.borrow().release == Release::Reopened {
            let (host, target) = (Rc::clone(self), target.clone());
            start(async move {
                host.pass_gate("reopen").await;
                host.reopen(&target);
            });
        }
    }

    /// Makes a killed child a new, parked entry on the same transcript.
    fn reopen(&self, target: &Target) {
        let Some(mut row) = self.row_of(target) else {
            return;
        };
        let spawned = (self.registry.borrow().get(&row.id)).and_then(|it| it.spawned.clone());
        if let Some(FromHost::Spawned { agent, .. }) = spawned {
            row.history_agent.get_or_insert(agent);
        }
        if let Some(file) = &row.session_file
            && let Err(error) = fs::remove_file(format!("{file}.tombstone"))
        {
            let complaint = format_args!("cannot delete the tombstone of {file}: {error}");
            self.world.complain(complaint);
        }
        row.status = "parked".into();
        self.register(row);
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
        Op::ReleaseLive { .. } => &[Registry, Hook::Task, Hook::UserInterruptLabel],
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
        Op::Steer { target, .. }
        | Op::FollowUp { target, .. }
        | Op::KillLive { target }
        | Op::ReleaseLive { target } => (target, |row| row.live && row.status != "aborted"),
        Op::Turn { target, .. } => (target, |row| row.status != "aborted"),
        Op::Release { target } => (target, |row| !row.live && row.status != "aborted"),
        Op::Messages { target, .. } | Op::Usage { target } => (target, |_| true),
    })
}
