//! The `todo` tool, as far as it decides whether omp reminds the model: `init` and `done`.

use serde::Serialize;

use super::Outcome;
use crate::json::{Json, Object, object};

#[derive(Default)]
pub(crate) struct Todos(Vec<Phase>);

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
    pub(super) fn apply(&mut self, args: &Object) -> Outcome {
        let text = |value: &Json| value.as_str().unwrap_or_default().to_owned();
        if args["op"] == "init" {
            let task = |item: &Json| Task {
                content: text(item),
                status: "pending",
            };
            let phase = |phase: &Json| Phase {
                name: text(&phase["phase"]),
                tasks: phase["items"].items().iter().map(task).collect(),
            };
            self.0 = args["list"].items().iter().map(phase).collect();
        }
        let named = |key: &str, name: &str| args[key].is_undefined() || args[key] == name;
        let mut completed = Vec::new();
        let mut first = true;
        for phase in &mut self.0 {
            for task in phase.tasks.iter_mut().filter(|task| task.open()) {
                if args["op"] == "done"
                    && named("phase", &phase.name)
                    && named("task", &task.content)
                {
                    task.status = "completed";
                    completed.push(object! {"phase": &phase.name, "content": &task.content});
                } else if std::mem::take(&mut first) {
                    task.status = "in_progress";
                }
            }
        }
        let details = object! {
            "op": &args["op"],
            "phases": Json::of(&self.0),
            "storage": "session",
            "completedTasks": Some(completed).filter(|completed| !completed.is_empty()),
        };
        Outcome::ok(self.summary(), details)
    }

    pub(in crate::engine) fn to_remind_of(&self) -> Vec<Object> {
        let describe =
            |(_, task): (_, &Task)| object! {"content": &task.content, "status": task.status};
        self.open().map(describe).collect()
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
