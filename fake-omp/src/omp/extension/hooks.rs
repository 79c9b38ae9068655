//! The hooks that omp hands an extension, and which of them each call rests on.

use ompkit_protocol::link::{Hook as State, Op, Probe};

use super::Extension;
use crate::omp::engine::subagents::MAIN;
use crate::omp::engine::tools::{READ, TASK};
use crate::shared::host_script::Hook;
use crate::shared::release::HIDES_TOOLS;

impl Extension {
    pub(super) fn hook(&self, hook: Hook) -> State {
        let (script, args) = (self.world.host.borrow(), &self.world.args);
        let tool = match hook {
            Hook::Read => Some(READ.name),
            Hook::Task => Some(TASK.name),
            _ => None,
        };
        let left_out = |tool| {
            let lacks = |tools: &Vec<String>| !tools.iter().any(|name| name == tool);
            let has_none = args.no_tools && self.world.release.has(HIDES_TOOLS);
            args.tools.as_ref().map_or(has_none, lacks)
        };
        if tool.is_some() && (!self.sees_registry() || self.subagents.registry.row(MAIN).is_none())
        {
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
}

pub(super) fn hooks_of(op: &Op) -> &'static [Hook] {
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
