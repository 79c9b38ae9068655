//! What the `todo` tool tells the model of the list.

use super::{Task, TodoPhase, TodoStatus, Todos};

impl TodoPhase {
    fn is_open(&self) -> bool {
        self.tasks.iter().any(Task::is_open)
    }
}

impl Todos {
    /// What omp tells a model that has stopped with tasks open.
    pub(in crate::omp::engine) fn reminder(&self, number: u32, of: u32) -> String {
        let mut list = String::new();
        for phase in self.0.iter().filter(|phase| phase.is_open()) {
            list += &format!("- {}\n", phase.name);
            let open = phase.tasks.iter().filter(|task| task.is_open());
            list.extend(open.map(|task| format!("  - {}\n", task.content)));
        }
        format!(
            "<system-reminder>\nYou stopped with {} incomplete todo item(s):\n{list}\n(Reminder {number}/{of})\n</system-reminder>",
            self.open_tasks().len()
        )
    }

    pub(super) fn summary(&self, error: Option<&str>, viewing: bool) -> String {
        let mut lines: Vec<_> = error.iter().map(|it| format!("Errors: {it}")).collect();
        let count = |is: fn(&Task) -> bool| self.tasks().filter(|(_, task)| is(task)).count();
        let [all, open, closed] = [|_: &Task| true, Task::is_open, Task::is_closed].map(count);
        if all == 0 {
            let state = if viewing { "is empty" } else { "cleared" };
            return lines.pop().unwrap_or_else(|| format!("Todo list {state}."));
        }
        lines.push(match open {
            0 => "Remaining items: none.".into(),
            _ => format!("Remaining items ({open}):"),
        });
        for (phase, task) in self.tasks().filter(|(_, task)| task.is_open()) {
            let status = match task.status {
                TodoStatus::Pending => "pending",
                _ => "in_progress",
            };
            lines.push(format!("  - {} [{status}] ({phase})", task.content));
        }
        let blocked = match all - open - closed {
            0 => String::new(),
            blocked => format!(", {blocked} blocked"),
        };
        lines.push(format!(
            "Overall: {closed}/{all} done, {open} open{blocked}."
        ));

        let phases = &self.0;
        let active = phases.iter().position(TodoPhase::is_open);
        let number = active.map_or(phases.len(), |at| at + 1);
        let (name, tasks) = (&phases[number - 1].name, &phases[number - 1].tasks);
        let done = tasks.iter().filter(|task| task.is_closed()).count();
        let (phase_count, task_count) = (phases.len(), tasks.len());
        lines.push(format!(
            "Active phase {number}/{phase_count} \"{name}\" ({done}/{task_count})."
        ));
        for phase in phases {
            lines.push(format!("  {}:", phase.name));
            lines.extend(phase.tasks.iter().map(checklist_line));
        }
        lines.join("\n")
    }
}

fn checklist_line(task: &Task) -> String {
    let content = &task.content;
    match (task.status, &task.blocker) {
        (TodoStatus::Pending, _) => format!("    - [ ] {content}"),
        (TodoStatus::InProgress, _) => format!("    - [ ] {content} (in progress)"),
        (TodoStatus::Completed, _) => format!("    - [X] {content}"),
        (TodoStatus::Abandoned, _) => format!("    - [ ] {content} (dropped)"),
        (TodoStatus::Blocked, Some(why)) => format!("    - [ ] {content} (blocked: {why})"),
        (TodoStatus::Blocked, None) => format!("    - [ ] {content} (blocked)"),
    }
}
