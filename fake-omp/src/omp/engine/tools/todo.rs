//! `todo`, and the list that decides whether omp reminds the model.

mod summary;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::Outcome;
use super::spec::{AcpKind, Tier, ToolSpec};
use crate::omp::engine::Agent;
use crate::omp::message::{Content, Role, ToolOutput, ToolResult};
use crate::omp::session::Session;
use crate::shared::json::{self, Json, Object, object};
use crate::shared::origin::omp_variable;
use crate::shared::release::NO_TITLE_COVERS_TODOS;
use crate::shared::scenario::TITLE;

pub(crate) const TODO: ToolSpec = ToolSpec {
    is_lenient: true,
    runs_alone: true,
    play: |it| {
        let is_saved = it.agent.session.borrow().file().is_some();
        Box::pin(async move { it.agent.todos.borrow_mut().apply(&it.call.args, is_saved) })
    },
    after_result,
    ..ToolSpec::new("todo", Tier::Read, AcpKind::Think)
};

/// A failure brings a notice with the next prompt. In print mode a new list brings a title.
fn after_result(agent: &Agent, result: &ToolResult) {
    agent.reminders.borrow_mut().list_was_seen();
    if result.is_error {
        let error = result.output.content.first().and_then(Content::text);
        let text = format!(
            "<system-reminder>\ntodo failed.\nFailure: {}\n</system-reminder>",
            error.unwrap_or_default()
        );
        let details = object! {"toolName": TODO.name, "errorText": error};
        let notice = agent.out.notice("todo-error-reminder", text, Some(details));
        agent.queues.hold_for_next_prompt(notice);
    } else if result.output.details["op"] == "init" && agent.out.frontend.printing().is_some() {
        let (world, mut session) = (&agent.world, agent.session.borrow_mut());
        let is_off = world.args.no_title || omp_variable("PI_NO_TITLE").is_some();
        if world.toggles.get().titles_plans && !(is_off && world.release.has(NO_TITLE_COVERS_TODOS))
        {
            session.set_title(world, TITLE, Some("replan"));
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Todos(Vec<TodoPhase>);

#[derive(Clone, Serialize, Deserialize)]
struct TodoPhase {
    name: String,
    tasks: Vec<Task>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Task {
    content: String,
    status: TodoStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    blocker: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum TodoStatus {
    Pending,
    InProgress,
    Completed,
    Abandoned,
    Blocked,
}

/// The arguments of a call.
#[derive(Deserialize)]
struct Arguments {
    op: Option<Operation>,
    list: Option<Vec<NewPhase>>,
    items: Option<Vec<String>>,
    phase: Option<String>,
    task: Option<String>,
    reason: Option<String>,
}

#[derive(Clone, Deserialize)]
struct NewPhase {
    phase: String,
    items: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Init,
    Start,
    Done,
    Drop,
    Block,
    Unblock,
    Rm,
    Append,
    View,
}

impl Task {
    fn new(content: &str) -> Self {
        Self {
            content: content.into(),
            status: TodoStatus::Pending,
            blocker: None,
        }
    }

    fn is_open(&self) -> bool {
        matches!(self.status, TodoStatus::Pending | TodoStatus::InProgress)
    }

    fn is_closed(&self) -> bool {
        matches!(self.status, TodoStatus::Completed | TodoStatus::Abandoned)
    }
}

impl Arguments {
    /// omp works out a missing `op` where it can.
    fn operation(&self, has_list: bool) -> Option<Operation> {
        self.op.or(match (&self.list, &self.items, &self.phase) {
            (Some(_), ..) => Some(Operation::Init),
            (None, Some(_), Some(_)) => Some(Operation::Append),
            (None, Some(_), None) if !has_list => Some(Operation::Init),
            (None, ..) => None,
        })
    }

    /// Whether the call names this task, or its phase, or nothing and so everything.
    fn targets(&self, phase: &str, task: &Task) -> bool {
        match (&self.task, &self.phase) {
            (Some(content), _) => *content == task.content,
            (None, name) => name.as_ref().is_none_or(|name| name == phase),
        }
    }
}

impl Todos {
    /// The list after the transcript's last call that changed it.
    pub(in crate::omp::engine) fn restore(session: &Session) -> Self {
        let results = session.messages_by(Role::ToolResult).rev();
        let mut results = results.map(|entry| entry.whole_message::<Json>());
        let last = results.find(|result| {
            let changed =
                result["isError"] != Json::from(true) && result["details"]["op"] != "view";
            result["toolName"] == TODO.name && changed
        });
        last.and_then(|last| Self::of(&last["details"]["phases"]).ok())
            .unwrap_or_default()
    }

    pub(crate) fn of(phases: &Json) -> Result<Self, String> {
        json::read_as(phases)
    }

    fn apply(&mut self, args: &Object, saved: bool) -> Outcome {
        let storage = if saved { "session" } else { "memory" };
        let request = json::read_as::<Arguments>(args).and_then(|request| {
            let op = request.operation(!self.0.is_empty());
            Ok((op.ok_or("`op` is missing")?, request))
        });
        let (op, request) = match request {
            Ok(request) => request,
            Err(why) => {
                let details = object! {"phases": Json::of(self), "storage": storage};
                let text = format!("Invalid todo arguments: {why}");
                return Outcome::new(ToolOutput::new(text, details), true);
            }
        };
        let mut changed = self.clone();
        let error = changed.change(op, &request).err();
        let mut completed = Vec::new();
        if error.is_none() && op != Operation::View {
            changed.keep_one_in_progress();
            completed = changed.completed_since(self);
            *self = changed;
        }
        let details = object! {
            "op": Json::of(&op),
            "phases": Json::of(self),
            "storage": storage,
            "completedTasks": Some(completed).filter(|completed| !completed.is_empty()),
        };
        let text = self.summary(error.as_deref(), op == Operation::View);
        Outcome::new(ToolOutput::new(text, details), error.is_some())
    }

    pub(in crate::omp::engine) fn open_tasks(&self) -> Vec<Object> {
        let open = self.tasks().filter(|(_, task)| task.is_open());
        let describe =
            |task: &Task| object! {"content": &task.content, "status": Json::of(&task.status)};
        open.map(|(_, task)| describe(task)).collect()
    }

    /// Each task, with the name of its phase.
    fn tasks(&self) -> impl Iterator<Item = (&str, &Task)> {
        self.0
            .iter()
            .flat_map(|phase| phase.tasks.iter().map(|task| (&*phase.name, task)))
    }

    fn change(&mut self, op: Operation, request: &Arguments) -> Result<(), String> {
        const NO_TARGET: &str = "requires a task or phase target";
        let is_untargeted = request.task.is_none() && request.phase.is_none();
        match op {
            Operation::View => return Ok(()),
            Operation::Init => return self.init(request),
            Operation::Append => return self.append(request),
            Operation::Start if request.task.is_none() => return Err("Missing task content".into()),
            Operation::Block if is_untargeted => return Err(format!("block {NO_TARGET}")),
            Operation::Unblock if is_untargeted => return Err(format!("unblock {NO_TARGET}")),
            _ => self.require_target(request)?,
        }
        let words = request.reason.iter().flat_map(|it| it.split_whitespace());
        let reason = Some(words.collect::<Vec<_>>().join(" ")).filter(|it| !it.is_empty());
        for TodoPhase { name, tasks } in &mut self.0 {
            tasks.retain(|task| op != Operation::Rm || !request.targets(name, task));
            for task in tasks {
                match (op, request.targets(name, task), task.status) {
                    (Operation::Start, false, TodoStatus::InProgress) => {
                        task.status = TodoStatus::Pending
                    }
                    (Operation::Start, true, _) => task.status = TodoStatus::InProgress,
                    (Operation::Done, true, _) => task.status = TodoStatus::Completed,
                    (Operation::Drop, true, _) => task.status = TodoStatus::Abandoned,
                    (Operation::Block, true, _) if !task.is_closed() => {
                        (task.status, task.blocker) = (TodoStatus::Blocked, reason.clone());
                    }
                    (Operation::Unblock, true, TodoStatus::Blocked) => {
                        *task = Task::new(&task.content)
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn require_target(&self, request: &Arguments) -> Result<(), String> {
        match (&request.task, &request.phase) {
            (Some(wanted), _) if self.tasks().all(|(_, task)| task.content != *wanted) => {
                Err(format!("Task \"{wanted}\" not found"))
            }
            (None, Some(wanted)) if self.0.iter().all(|phase| phase.name != *wanted) => {
                Err(format!("Phase \"{wanted}\" not found"))
            }
            _ => Ok(()),
        }
    }

    fn init(&mut self, request: &Arguments) -> Result<(), String> {
        let only_phase = || {
            let phase = request.phase.clone().unwrap_or_else(|| "Tasks".into());
            let items = request.items.clone().filter(|items| !items.is_empty())?;
            Some(vec![NewPhase { phase, items }])
        };
        let list = request.list.clone().or_else(only_phase);
        let (mut phases, mut tasks) = (HashSet::new(), HashSet::new());
        self.0.clear();
        for NewPhase { phase: name, items } in list.ok_or("Missing list for init operation")? {
            if !phases.insert(name.clone()) {
                return Err(format!("Duplicate phase \"{name}\" in init list"));
            }
            if let Some(twice) = items.iter().find(|&item| !tasks.insert(item.clone())) {
                return Err(format!("Duplicate task \"{twice}\" in init list"));
            }
            let tasks = items.iter().map(|item| Task::new(item)).collect();
            self.0.push(TodoPhase { name, tasks });
        }
        Ok(())
    }

    fn append(&mut self, request: &Arguments) -> Result<(), String> {
        let name = request.phase.clone();
        let name = name.ok_or("Missing phase name for append operation")?;
        let items = request.items.as_ref().filter(|items| !items.is_empty());
        let at = self.0.iter().position(|phase| phase.name == name);
        let at = at.unwrap_or(self.0.len());
        if at == self.0.len() {
            self.0.push(TodoPhase {
                name,
                tasks: Vec::new(),
            });
        }
        for item in items.ok_or("Missing items for append operation")? {
            if self.tasks().any(|(_, task)| task.content == *item) {
                return Err(format!("Task \"{item}\" already exists"));
            }
            self.0[at].tasks.push(Task::new(item));
        }
        Ok(())
    }

    /// Leaves in progress the first task that already is, or else the first that is pending.
    fn keep_one_in_progress(&mut self) {
        let tasks = self.0.iter_mut().flat_map(|phase| &mut phase.tasks);
        let mut open: Vec<_> = tasks.filter(|task| task.is_open()).collect();
        let current = open
            .iter()
            .position(|it| it.status == TodoStatus::InProgress);
        open.iter_mut()
            .for_each(|it| it.status = TodoStatus::Pending);
        if let Some(task) = open.get_mut(current.unwrap_or(0)) {
            task.status = TodoStatus::InProgress;
        }
    }

    fn completed_since(&self, before: &Self) -> Vec<Object> {
        let is_done = |(_, task): &(&str, &Task)| task.status == TodoStatus::Completed;
        let unfinished = before.tasks().filter(|task| !is_done(task));
        let unfinished: HashSet<_> = unfinished.map(|(phase, it)| (phase, &it.content)).collect();
        self.tasks()
            .filter(|it| is_done(it) && unfinished.contains(&(it.0, &it.1.content)))
            .map(|(phase, task)| object! {"phase": phase, "content": &task.content})
            .collect()
    }
}
