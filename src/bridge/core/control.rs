//! Steering, turns and kills. Each function checks in the order that protocol 1 lays down.

use std::collections::HashMap;

use ompkit_protocol::bridge::method::KillMode;
use ompkit_protocol::bridge::{Capability, ErrorCode, Kind, State, limits};
use ompkit_protocol::link::{HostDefinition, Op, Outcome, Target};
use serde_json::json;

use super::registry::{ListedAgent, Registry};
use super::request::{Checked, Method, Next, Request, Wait, refuse};
use super::{Core, Hooks};

/// What a request is doing to the entry of some generation, until it is answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Claim {
    Turn(u64),
    Kill(u64, KillMode),
}

#[derive(Default)]
pub(super) struct Claims(HashMap<Claim, usize>);

impl Claims {
    fn take(&mut self, request: &mut Request, claim: Claim) {
        self.release(request.claim.replace(claim));
        *self.0.entry(claim).or_default() += 1;
    }

    pub(super) fn release(&mut self, claim: Option<Claim>) {
        if let Some(claim) = claim
            && let Some(count @ 2..) = self.0.remove(&claim)
        {
            self.0.insert(claim, count - 1);
        }
    }

    #[cfg(test)]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn has_turn(&self, generation: u64) -> bool {
        self.0.contains_key(&Claim::Turn(generation))
    }

    fn has_kill(&self, generation: u64) -> bool {
        KillMode::ALL
            .iter()
            .any(|&mode| self.0.contains_key(&Claim::Kill(generation, mode)))
    }
}

/// The agent that `agentId` names under the current root.
pub(super) fn agent<'a>(registry: &'a Registry, request: &mut Request) -> Checked<&'a ListedAgent> {
    let found = registry.get(request.string("agentId", limits::NAME_BYTES)?);
    match (found, &request.target) {
        (Some(entry), None) => {
            request.target = Some(entry.target());
            Ok(entry)
        }
        (Some(entry), Some(first)) if entry.generation == first.generation => Ok(entry),
        (_, Some(_)) if request.method == Method::Turn => Err(refuse(
            ErrorCode::StaleSession,
            "the child has left this session; list the agents again",
        )),
        _ => Err(refuse(
            ErrorCode::UnknownAgent,
            "this session has no such agent; list the agents",
        )),
    }
}

fn child<'a>(registry: &'a Registry, request: &mut Request) -> Checked<&'a ListedAgent> {
    match agent(registry, request)? {
        entry if entry.kind == Kind::Sub => Ok(entry),
        entry => Err(refuse(
            ErrorCode::ForbiddenKind,
            format!(
                "only a child can be controlled, and this agent's kind is {}",
                entry.kind
            ),
        )),
    }
}

fn not_terminated(entry: &ListedAgent) -> Checked<()> {
    match entry.state {
        State::Terminated => Err(refuse(
            ErrorCode::AlreadyTerminal,
            "the child has been terminated",
        )),
        _ => Ok(()),
    }
}

/// The definition that a turn runs under.
fn wanted_definition<'a>(request: &'a Request, entry: &'a ListedAgent) -> Checked<&'a str> {
    if !request.params["agent"].is_null() {
        return request.string("agent", limits::NAME_BYTES);
    }
    entry.definition.as_deref().ok_or_else(|| {
        refuse(
            ErrorCode::DefinitionRequired,
            "the child's definition is not known; name one in params.agent",
        )
    })
}

impl Core {
    /// `agents.steer` and `agents.followUp`.
    pub(super) fn message(&self, request: &mut Request) -> Checked {
        let steer = request.method == Method::Steer;
        request.need(&self.hooks.capability(if steer {
            Capability::Steer
        } else {
            Capability::FollowUp
        }))?;
        let entry = child(&self.registry, request)?;
        let text = request.string("text", limits::TEXT_BYTES)?;
        not_terminated(entry)?;
        if entry.is_starting() {
            return Ok(Next::Wait(Wait::Attach));
        }
        if !entry.live || entry.state == State::Parked {
            return Err(refuse(
                ErrorCode::Parked,
                "the child is parked; a turn revives it",
            ));
        }
        let (target, text) = (entry.target(), text.to_owned());
        Ok(Next::Wait(Wait::Call(if steer {
            Op::Steer { target, text }
        } else {
            Op::FollowUp { target, text }
        })))
    }

    pub(super) fn turn(&mut self, request: &mut Request) -> Checked {
        request.need(&self.hooks.capability(Capability::Turn))?;
        let entry = child(&self.registry, request)?;
        not_terminated(entry)?;
        request.string("text", limits::TEXT_BYTES)?;
        wanted_definition(request, entry)?;
        if request.claim.is_none() {
            if self.claims.has_turn(entry.generation) {
                return Err(refuse(
                    ErrorCode::Busy,
                    "the child is in another turn of the bridge; wait for its end",
                ));
            }
            self.claims.take(request, Claim::Turn(entry.generation));
        }
        let Some(agent) = request.definition.clone() else {
            return Ok(Next::Wait(Wait::Call(Op::Definitions)));
        };
        if self.claims.has_kill(entry.generation) {
            return Err(refuse(ErrorCode::Busy, "the child is being killed"));
        }
        if entry.is_starting() {
            return Ok(Next::Wait(Wait::Attach));
        }
        let text = request.string("text", limits::TEXT_BYTES)?.to_owned();
        Ok(Next::Wait(Wait::Call(Op::Turn {
            target: entry.target(),
            text,
            agent,
        })))
    }

    pub(super) fn found_definitions(
        &self,
        request: &mut Request,
        known: &[HostDefinition],
    ) -> Checked {
        self.check_session(request)?;
        let entry = agent(&self.registry, request)?;
        let wanted = wanted_definition(request, entry)?;
        let Some(found) = known.iter().find(|definition| definition.name == wanted) else {
            return Err(refuse(
                ErrorCode::UnknownDefinition,
                "omp has no such definition; list the definitions",
            ));
        };
        request.definition = Some(found.name.clone());
        Ok(Next::Again)
    }

    pub(super) fn turned(&self, request: &Request, target: &Target, outcome: Outcome) -> Next {
        // omp 18.2.3 reports a turn that was killed from outside as not aborted, or throws.
        let killed = self.claims.has_kill(target.generation) || self.is_terminated(target);
        let (output, exit_code, aborted) = match outcome {
            Outcome::Turned {
                output,
                exit_code,
                aborted,
            } => (output, exit_code, aborted || killed),
            Outcome::Failed { .. } if killed => (String::new(), None, true),
            other => return self.host_failure(other),
        };
        request.answer(json!({ "output": output, "exitCode": exit_code, "aborted": aborted }))
    }

    pub(super) fn kill(&mut self, request: &mut Request) -> Checked {
        let entry = child(&self.registry, request)?;
        not_terminated(entry)?;
        let (target, generation) = (entry.target(), entry.generation);
        let awake = entry.live || entry.is_starting();
        if !awake && self.claims.has_turn(generation) {
            return Err(refuse(
                ErrorCode::Busy,
                "a turn of the bridge is reviving the child; try again",
            ));
        }
        if awake && request.claim == Some(Claim::Kill(generation, KillMode::Parked)) {
            return Err(refuse(
                ErrorCode::Busy,
                "the child came alive meanwhile; try again",
            ));
        }
        let (capability, mode) = if awake {
            (Capability::KillLive, KillMode::Live)
        } else {
            (Capability::KillParked, KillMode::Parked)
        };
        request.need(&self.hooks.capability(capability))?;
        self.claims.take(request, Claim::Kill(generation, mode));
        // A child that is starting has no session to abort, but a release ends it too (18.2.3).
        let can_release = self.hooks.capability(Capability::KillParked).is_on();
        Ok(Next::Wait(match (entry.live, can_release) {
            (true, _) if self.hooks.kills_live_by_release() => {
                Wait::Call(Op::ReleaseLive { target })
            }
            (true, _) => Wait::Call(Op::KillLive { target }),
            (false, true) => Wait::Call(Op::Release { target }),
            (false, false) => Wait::Attach,
        }))
    }

    pub(super) fn killed_live(&self, request: &mut Request, target: &Target) -> Next {
        match self.registry.find(target) {
            // It parked between the abort and the release, so omp left it alone.
            Some(entry) if entry.state == State::Parked => self.retry(request),
            entry => {
                let killed = entry.is_none_or(|entry| entry.state == State::Terminated);
                request.answer(json!({ "killed": killed, "mode": KillMode::Live }))
            }
        }
    }

    /// The hook is internal to omp, so its effect is checked and its word is not taken.
    pub(super) fn released(
        &mut self,
        request: &Request,
        target: &Target,
        outcome: Outcome,
    ) -> Next {
        let terminated = self.is_terminated(target)
            && self.registry.find(target).is_some_and(|entry| !entry.live);
        if !terminated {
            self.set_hooks(Hooks {
                release_failed: true,
                ..self.hooks
            });
        }
        match (outcome, request.claim) {
            (Outcome::Done, Some(Claim::Kill(_, mode))) if terminated => {
                request.answer(json!({ "killed": true, "mode": mode }))
            }
            (Outcome::Done, _) => refuse(
                ErrorCode::Internal,
                "omp released the child without terminating it",
            ),
            (other, _) => self.host_failure(other),
        }
    }

    fn is_terminated(&self, target: &Target) -> bool {
        self.registry
            .find(target)
            .is_some_and(|entry| entry.state == State::Terminated)
    }
}
