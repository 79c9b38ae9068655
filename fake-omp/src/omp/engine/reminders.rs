//! What omp does, beside the tool's own work, to keep a model to its todo list.

use super::Agent;
use crate::omp::message::{Content, Message, ToolResult};
use crate::shared::json::object;
use crate::shared::origin::omp_variable;
use crate::shared::scenario::TITLE;
use crate::shared::words::{listed, plural};

/// Tools that change things. After this many of their calls with no look at the list, omp speaks up.
const CHANGING: &str = "ast_edit bash edit eval write";
const CHANGES_BEFORE_A_NUDGE: u32 = 12;
const NUDGES: u32 = 2;

/// Counts since the latest prompt.
#[derive(Clone, Copy, Default)]
pub(super) struct Reminders {
    /// Those given after the model had stopped.
    pub(super) given: u32,
    /// The model has called no tool since the latest.
    pub(super) is_unheeded: bool,
    pub(super) changes: u32,
    nudges: u32,
}

impl Agent {
    pub(super) fn follow_todos(&self, result: &ToolResult) {
        let mut reminders = self.reminders.get();
        reminders.is_unheeded = false;
        reminders.changes += u32::from(!result.is_error && listed(CHANGING, &result.tool_name));
        if result.tool_name == "todo" {
            reminders.changes = 0;
        }
        self.reminders.set(reminders);
        if result.tool_name == "todo" && result.is_error {
            let error = result.output.content.first().and_then(Content::text);
            let text = format!(
                "<system-reminder>\ntodo failed.\nFailure: {}\n</system-reminder>",
                error.unwrap_or_default()
            );
            let details = object! {"toolName": "todo", "errorText": error};
            let notice = self.notice("todo-error-reminder", text, Some(details));
            self.queues.with_next_prompt.borrow_mut().push(notice);
        } else if result.tool_name == "todo" && result.output.details["op"] == "init" {
            let is_wanted = !self.world.args.no_title && omp_variable("PI_NO_TITLE").is_none();
            if is_wanted && self.frontend.wants_titles() {
                (self.session.borrow_mut()).set_title(&self.world, TITLE, Some("replan"));
            }
        }
    }

    /// The notice that is due between two turns, if any.
    pub(super) fn todo_nudge(&self) -> Option<Message> {
        let mut reminders = self.reminders.get();
        let is_due = reminders.changes >= CHANGES_BEFORE_A_NUDGE && reminders.nudges < NUDGES;
        let open =
            (is_due && self.has_tool("todo")).then(|| self.todos.borrow().to_remind_of().len());
        let open = open.filter(|&open| open > 0)?;
        (reminders.changes, reminders.nudges) = (0, reminders.nudges + 1);
        self.reminders.set(reminders);
        let text = format!(
            "<system-reminder>\n{open} todo item{} still open.\n</system-reminder>",
            plural(open)
        );
        Some(self.notice("mid-run-todo-nudge", text, None))
    }
}
