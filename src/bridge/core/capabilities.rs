//! Turns what the host found of omp's hooks into capabilities.

use std::collections::BTreeMap;
use std::fmt::Write;

use ompkit_protocol::bridge::{
    Api, Capability, ErrorCode, Feature, KnownCapability as Known, KnownFeature, Reason, Refusal,
};
use ompkit_protocol::link::{Hook, Probe, ToHost};
use serde::Serialize;

use super::{Core, Frames, Output};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Hooks {
    pub(super) probe: Probe,
    /// A release left its child alive. No probe can see that, so it holds until the next adoption.
    pub(super) release_failed: bool,
}

/// One entry of the map on the wire.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub(super) struct Verdict {
    available: bool,
    api: Api,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<Reason>,
    detail: String,
    #[serde(skip)]
    name: &'static str,
}

/// A hook's state, its name, and the reason to give when it is absent.
type Need = (Hook, &'static str, Reason);

impl Verdict {
    fn new(name: &'static str, api: Api, needs: &[Need]) -> Self {
        let fault = needs.iter().find_map(|&(hook, what, absent)| match hook {
            Hook::Ok => None,
            Hook::Missing => Some((absent, format!("omp offers no {what}"))),
            Hook::Changed => Some((
                Reason::HookChanged,
                format!("omp's {what} has another shape"),
            )),
            Hook::NotReady => Some((
                Reason::NotReady,
                format!("no main session leads to omp's {what}"),
            )),
        });
        let (reason, detail) = match fault {
            Some((reason, detail)) => (Some(reason), detail),
            None => {
                let hooks: Vec<&str> = needs.iter().map(|need| need.1).collect();
                (None, format!("rests on omp's {}", hooks.join(", ")))
            }
        };
        Self {
            available: reason.is_none(),
            api,
            reason,
            detail,
            name,
        }
    }

    pub(super) fn is_on(&self) -> bool {
        self.available
    }

    /// The answer to a request that needs this, if it is off.
    pub(super) fn refusal(&self) -> Option<Refusal> {
        let reason = self.reason?;
        let message = format!("{} is off: {}", self.name, self.detail);
        let mut refusal = Refusal::new(ErrorCode::CapabilityUnavailable, message);
        refusal.capability = Some(self.name.to_owned());
        refusal.reason = Some(reason);
        Some(refusal)
    }
}

impl Hooks {
    /// Whether a live child is killed by a release, since omp has nothing else to do it with.
    pub(super) fn kills_live_by_release(&self) -> bool {
        self.probe.finalize != Hook::Ok && self.probe.task_tool == Hook::Ok
    }

    pub(super) fn capability(&self, capability: Capability) -> Verdict {
        let probe = &self.probe;
        let export = |hook, name| (hook, name, Reason::ExportMissing);
        let tool = |hook, name| (hook, name, Reason::ToolMissing);
        let registry = export(probe.registry, "AgentRegistry");
        let discover = export(probe.discover_agents, "discoverAgents");
        let turn = export(probe.follow_up_turn, "runSubagentFollowUpTurn");
        let finalize = export(probe.finalize, "finalizeSubagentLifecycle");
        let label = export(probe.interrupt_label, "USER_INTERRUPT_LABEL");
        let read_tool = tool(probe.read_tool, "read tool");
        let task_tool = tool(probe.task_tool, "task tool");
        let (api, needs): (Api, &[Need]) = match capability.known() {
            Known::List | Known::Steer | Known::FollowUp => (Api::Public, &[registry]),
            Known::Definitions => (Api::Public, &[discover]),
            Known::Turn => (Api::Public, &[registry, turn, discover]),
            Known::KillLive if self.kills_live_by_release() => {
                (Api::Internal, &[registry, task_tool, label])
            }
            Known::KillLive => (Api::Public, &[registry, finalize, label]),
            Known::ListPersisted => (Api::Internal, &[registry, read_tool]),
            Known::KillParked => (Api::Internal, &[registry, task_tool]),
        };
        let mut verdict = Verdict::new(capability.as_str(), api, needs);
        if self.release_failed && needs.contains(&task_tool) {
            verdict.available = false;
            verdict.reason = Some(Reason::RuntimeFailure);
            verdict.detail = "omp released a child without terminating it".to_owned();
        }
        verdict
    }

    pub(super) fn feature(&self, feature: Feature) -> Verdict {
        let export = |hook, name| (hook, name, Reason::ExportMissing);
        let needs = match feature.known() {
            KnownFeature::Output | KnownFeature::Usage => [
                export(self.probe.registry, "AgentRegistry"),
                export(self.probe.load_messages, "transcript loader"),
            ],
        };
        Verdict::new(feature.as_str(), Api::Public, &needs)
    }

    pub(super) fn capabilities(&self) -> BTreeMap<Capability, Verdict> {
        Capability::ALL
            .iter()
            .map(|&name| (name, self.capability(name)))
            .collect()
    }

    pub(super) fn features(&self) -> BTreeMap<Feature, Verdict> {
        Feature::ALL
            .iter()
            .map(|&name| (name, self.feature(name)))
            .collect()
    }
}

impl Core {
    pub(super) fn set_probe(&mut self, probe: Probe) {
        self.set_hooks(Hooks {
            probe,
            ..self.hooks
        });
    }

    /// Tells clients of any change of the map, and omp's user of a change of the disabled set.
    pub(super) fn set_hooks(&mut self, hooks: Hooks) {
        let Some(session) = self.session.clone().filter(|_| hooks != self.hooks) else {
            return;
        };
        let before = std::mem::replace(&mut self.hooks, hooks).capabilities();
        let after = hooks.capabilities();
        if before == after {
            return;
        }
        let mut event = Frames::default();
        event.capabilities_changed(&session, &after);
        self.broadcast(event);

        let off: Vec<&Verdict> = after
            .values()
            .filter(|verdict| !verdict.available)
            .collect();
        let same_set = before
            .values()
            .zip(after.values())
            .all(|(a, b)| a.available == b.available);
        if !same_set && !off.is_empty() {
            let mut text = format!("Noli bridge: {} capability(ies) DISABLED", off.len());
            for Verdict {
                name,
                reason,
                detail,
                ..
            } in off
            {
                let _ = write!(
                    text,
                    "\n  {name} ({}): {detail}",
                    reason.map_or("", Reason::as_str)
                );
            }
            self.outputs.push_back(Output::Host(ToHost::Warn { text }));
        }
    }
}
