//! The calls that the sidecar makes into omp.

use std::fs;
use std::rc::Rc;
use std::time::SystemTime;

use ompkit_protocol::link::{Hook as State, Op, Outcome, Row, Target};

use super::Extension;
use super::hooks::hooks_of;
use crate::omp::engine::subagents::{Brief, definitions};
use crate::omp::engine::{Queue, start};
use crate::omp::message::StopReason;
use crate::omp::session::{TranscriptEntry, fitting, totals};
use crate::omp::world::Thrown;
use crate::shared::host_script::{Hook, Lookup, Point, Release};

/// How much of a child's conversation goes into one reply.
const MESSAGES_BYTES: usize = 1 << 20;

/// The conversation that was read last, kept so that its next page does not load it again.
pub(super) struct LastRead {
    /// Its transcript's path, size and time of change.
    stamp: (String, u64, SystemTime),
    messages: Rc<[TranscriptEntry]>,
}

impl Extension {
    pub(super) async fn call(self: &Rc<Self>, session_id: &str, op: Op) -> Outcome {
        let checked = async {
            if op != Op::Probe {
                self.world.pass(Point::Call).await?;
                if self.session_id().as_deref() != Some(session_id) {
                    return Ok(Outcome::Moved);
                }
            }
            let registry = &self.subagents.registry;
            if hooks_of(&op).iter().any(|&it| self.hook(it) != State::Ok) {
                let probe = self.probe();
                return Ok(Outcome::Unavailable { probe });
            }
            if let Some((target, fits)) = target_of(&op)
                && !registry.row_of(target).is_some_and(|row| fits(&row))
            {
                return Ok(Outcome::Moved);
            }
            self.act(op).await
        };
        let failed = |message| Outcome::Failed { message };
        checked.await.unwrap_or_else(failed)
    }

    async fn act(self: &Rc<Self>, op: Op) -> Result<Outcome, Thrown> {
        Ok(match op {
            Op::Probe => Outcome::Probed {
                probe: self.probe(),
            },
            Op::Definitions => {
                self.world.pass(Point::Definitions).await?;
                Outcome::Definitions {
                    definitions: definitions(&self.world),
                }
            }
            Op::Steer { target, text } => {
                let child = self.subagents.revive(&target)?;
                child.queue(&text, Vec::new(), Queue::Steering);
                Outcome::Done
            }
            Op::FollowUp { target, text } => {
                let child = self.subagents.revive(&target)?;
                // A prompt is only queued while the child works, and is never taken for a command.
                let prompts = self.world.host.borrow().worker_threads
                    && !child.activity.is_streaming()
                    && !text.starts_with('/');
                if prompts {
                    start(async move { child.prompt(&text, Vec::new()).await })
                } else {
                    child.queue(&text, Vec::new(), Queue::FollowUp)
                }
                Outcome::Done
            }
            Op::Turn {
                target,
                text,
                agent,
            } => {
                if !self.is_live(&target) {
                    self.world.pass(Point::Revive).await?;
                }
                if self.world.host.borrow().plain_turns {
                    return self.plain_turn(&target, &text).await;
                }
                let brief = Brief::turn(&agent, &text);
                let result = self.subagents.turn(&target, brief).await?.result;
                Outcome::Turned {
                    aborted: result.aborted(),
                    exit_code: Some(result.exit_code.into()),
                    output: result.output,
                }
            }
            Op::KillLive { target } => {
                self.world.pass(Point::Release).await?;
                if self.subagents.registry.row_of(&target).is_some() {
                    self.subagents.kill(&target.id).await;
                    self.reopen_later(&target);
                }
                Outcome::Done
            }
            Op::Release { target } | Op::ReleaseLive { target } => {
                self.world.pass(Point::Release).await?;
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
                usage: totals(self.conversation(&target).iter()),
            },
        })
    }

    fn conversation(&self, target: &Target) -> Rc<[TranscriptEntry]> {
        let Some(row) = self.subagents.registry.row_of(target) else {
            return Rc::default();
        };
        let stamp = row.session_file.clone().and_then(|file| {
            let found = fs::metadata(&file).ok()?;
            Some((file, found.len(), found.modified().ok()?))
        });
        if let Some(last) = &*self.last_read.borrow()
            && stamp.as_ref() == Some(&last.stamp)
        {
            return Rc::clone(&last.messages);
        }
        let messages: Rc<[TranscriptEntry]> = self.subagents.messages_of(&row).into();
        *self.last_read.borrow_mut() = stamp.map(|stamp| LastRead {
            stamp,
            messages: Rc::clone(&messages),
        });
        messages
    }

    async fn plain_turn(self: &Rc<Self>, target: &Target, text: &str) -> Result<Outcome, Thrown> {
        let child = self.subagents.revive(target)?;
        child.prompt(text, Vec::new()).await;
        let last = child.session.borrow().last_answer().unwrap_or_default();
        let aborted = last.stop_reason == Some(StopReason::Aborted);
        Ok(Outcome::Turned {
            output: last.text(),
            exit_code: Some(last.stop_reason.is_some_and(StopReason::is_failure).into()),
            aborted,
        })
    }

    fn is_live(&self, target: &Target) -> bool {
        self.subagents.live(&target.id).is_some()
    }

    /// The lifecycle manager's release, of a child that is live or not.
    async fn release(self: &Rc<Self>, target: &Target) {
        let release = self.world.host.borrow().release;
        if self.subagents.registry.row_of(target).is_none() || release == Release::Ignored {
            return;
        }
        if self.is_live(target) {
            self.subagents.kill(&target.id).await
        } else {
            self.subagents.terminate(&target.id)
        }
        match release {
            Release::Undone => self.reopen(target),
            Release::Works | Release::Ignored | Release::Reopened => self.reopen_later(target),
        }
    }

    /// Stages [`Release::Reopened`] for a child that has just been killed.
    fn reopen_later(self: &Rc<Self>, target: &Target) {
        if self.world.host.borrow().release == Release::Reopened {
            let (extension, target) = (Rc::clone(self), target.clone());
            start(async move {
                if extension.world.pass_gate("reopen").await.is_ok() {
                    extension.reopen(&target);
                }
            });
        }
    }

    /// Makes a killed child a new, parked entry on the same transcript.
    fn reopen(&self, target: &Target) {
        let Some(mut row) = self.subagents.registry.row_of(target) else {
            return;
        };
        let announced = self.subagents.registry.announced_agent(&row.id);
        row.history_agent = row.history_agent.or(announced);
        if let Some(file) = &row.session_file
            && let Err(error) = fs::remove_file(format!("{file}.tombstone"))
        {
            let complaint = format_args!("cannot delete the tombstone of {file}: {error}");
            self.world.complain(complaint);
        }
        row.status = "parked".into();
        self.subagents.registry.register(row);
    }

    async fn lookup(&self) -> Outcome {
        self.lookups.update(|lookups| lookups + 1);
        let error = self.world.pass(Point::Lookup).await.err();
        if error.is_none() && self.world.host.borrow().lookup == Lookup::Works {
            self.subagents.scan();
        }
        let latched =
            self.subagents.is_latched() && self.hook(Hook::PersistedRosterLatches) == State::Ok;
        Outcome::LookedUp { latched, error }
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
