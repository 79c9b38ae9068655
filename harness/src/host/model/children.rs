//! Tells a subagent's request from the main agent's, by what the script itself gave out.
//!
//! Up to 18.9 only a subagent is offered `yield`. From 18.10 it has no tool of its own, so it is
//! known by its assignment, which a scripted `task` call made, and by the calls in its thread.

use std::collections::HashMap;

use fake_omp::shared::scenario::{Scenario, Tool};
use serde_json::Value;

use super::conversation::{Conversation, ThreadItem};

/// A subagent's id, or `None` for the main agent.
pub(super) type Asker = Option<String>;

struct Assignment {
    id: String,
    task: String,
    context: String,
    started: bool,
}

#[derive(Default)]
pub(super) struct Children {
    assignments: Vec<Assignment>,
    /// Who was given the call with each id.
    callers: HashMap<String, Asker>,
    /// The first prompt of each thread of the main agent.
    main_openings: Vec<String>,
}

impl Children {
    pub(super) fn note_call(&mut self, asker: &Asker, id: String, call: &Tool) {
        self.callers.insert(id, asker.clone());
        let arguments: Value = call.arguments().parse().unwrap_or_default();
        let tasks = arguments["tasks"]
            .as_array()
            .filter(|_| call.name == "task");
        for task in tasks.into_iter().flatten() {
            let text = |value: &Value| value.as_str().unwrap_or_default().trim().to_owned();
            self.assignments.push(Assignment {
                id: self.unused_id(&text(&task["name"])),
                task: text(&task["task"]),
                context: text(&arguments["context"]),
                started: false,
            });
        }
    }

    /// A repeated name is numbered, as omp does it.
    fn unused_id(&self, name: &str) -> String {
        let mut id = name.to_owned();
        for number in 2.. {
            if self.assignments.iter().all(|given| given.id != id) {
                break;
            }
            id = format!("{name}-{number}");
        }
        id
    }

    pub(super) fn asker(&mut self, scenario: &Scenario, asked: &Conversation) -> Asker {
        let offers_yield = asked.tool("yield").is_some();
        // A driver's own system prompt could say the same words to the main agent.
        let stated = stated_id(&asked.system)
            .filter(|id| offers_yield || !scenario.child_replies(id).is_empty());
        if let Some(id) = stated {
            // omp states no id for some agents, which must not be taken for this one.
            let own = self.assignments.iter_mut().filter(|given| given.id == id);
            own.for_each(|given| given.started = true);
            return Some(id.into());
        }
        let caller = asked.entries.iter().rev().find_map(|entry| match entry {
            ThreadItem::Call { id, .. } => self.callers.get(id).cloned(),
            _ => None,
        });
        let asker = caller.unwrap_or_else(|| self.assignee(asked));
        asker.or_else(|| offers_yield.then(String::new))
    }

    /// The subagent whose assignment opens the thread.
    fn assignee(&mut self, asked: &Conversation) -> Asker {
        let opening = asked.prompts.first()?;
        if self.main_openings.contains(opening) {
            return None;
        }
        let fits = |given: &&mut Assignment| {
            let has_context = |text: &String| text.contains(&given.context);
            !given.task.is_empty()
                && opening.contains(&given.task)
                && [&asked.system, opening].into_iter().any(has_context)
        };
        // One task's text may hold another's. Equal ones go to new threads in their order.
        let is_new = asked.prompts.len() == 1;
        let candidates = self.assignments.iter_mut().rev().filter(fits);
        let best = candidates.max_by_key(|given| (given.task.len(), given.started != is_new));
        let Some(given) = best else {
            self.main_openings.push(opening.clone());
            return None;
        };
        given.started = true;
        Some(given.id.clone())
    }
}

/// The id that omp tells a subagent, which is exact also for one that an earlier process started.
fn stated_id(system: &str) -> Option<&str> {
    Some(system.split_once("Your id is `")?.1.split_once('`')?.0)
}
