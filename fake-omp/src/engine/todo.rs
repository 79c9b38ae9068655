//! The `todo` tool, as far as it decides whether omp reminds the model: `init` and `done`.

use serde::Serialize;
use serde_json::{Value, json};

use super::tools::Outcome;

const MAX_REMINDERS: u32 = 3;

#[derive(Default)]
pub(super) struct Todos(Vec<Phase>);

#[derive(Serialize)]
struct Phase {
    name: String,
    tasks: Vec<Task>,
}

#[derive(Serialize)]
struct Task {
    content: String,
    status: &'static str,
}

impl Task {
    fn open(&self) -> bool {
        self.status != "completed"
    }
}

impl Todos {
    pub(super) fn apply(&mut self, args: &Value) -> Outcome {
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        if args["op"] == "init" {
            let task = |item: &Value| Task {
                content: text(item),
                status: "pending",
            };
            let phase = |phase: &Value| Phase {
                name: text(&phase["phase"]),
                tasks: list(&phase["items"]).iter().map(task).collect(),
            };
            self.0 = list(&args["list"]).iter().map(phase).collect();
        }
        let named = |key: &str, name: &str| args.get(key).is_none_or(|wanted| wanted == name);
        let mut completed = Vec::new();
        let mut first = true;
        for phase in &mut self.0 {
            for task in phase.tasks.iter_mut().filter(|task| task.open()) {
                if args["op"] == "done"
                    && named("phase", &phase.name)
                    && named("task", &task.content)
                {
                    task.status = "completed";
                    completed.push(json!({"phase": phase.name, "content": task.content}));
                } else if std::mem::take(&mut first) {
                    task.status = "in_progress";
                }
            }
        }
        let mut details = json!({"op": args["op"], "phases": self.0, "storage": "session"});
        if !completed.is_empty() {
            details["completedTasks"] = completed.into();
        }
        Outcome::ok(self.summary(), details)
    }

    /// The `todo_reminder` event, if anything is open and omp has not given up.
    pub(super) fn reminder(&self, attempt: u32) -> Option<Value> {
        let open: Vec<_> = self.open().map(|(_, task)| task).collect();
        (!open.is_empty() && attempt <= MAX_REMINDERS).then(|| {
            json!({"type": "todo_reminder", "todos": open, "attempt": attempt, "maxAttempts": MAX_REMINDERS})
        })
    }

    fn open(&self) -> impl Iterator<Item = (usize, &Task)> {
        (self.0.iter().enumerate())
            .flat_map(|(index, phase)| phase.tasks.iter().map(move |task| (index, task)))
            .filter(|(_, task)| task.open())
    }

    fn summary(&self) -> String {
        let all: usize = self.0.iter().map(|phase| phase.tasks.len()).sum();
        if all == 0 {
            return "Todo list is empty.".into();
        }
        let open = self.open().count();
        let mut lines = vec![match open {
            0 => "Remaining items: none.".into(),
            _ => format!("Remaining items ({open}):"),
        }];
        lines.extend(self.open().map(|(phase, Task { content, status })| {
            format!("  - {content} [{status}] ({})", self.0[phase].name)
        }));
        lines.push(format!("Overall: {}/{all} done, {open} open.", all - open));
        lines.join("\n")
    }
}
