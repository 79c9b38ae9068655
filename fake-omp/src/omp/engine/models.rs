//! Which model an agent asks: the one that it was given, or after a failure the next in the chain.

use std::cell::RefCell;
use std::rc::Rc;

use super::Outlet;
use crate::omp::event::Event;
use crate::omp::message::Assistant;
use crate::omp::session::{Record, Session};
use crate::omp::world::World;
use crate::shared::release::FALLBACK_REASON;
use crate::shared::scenario::Model;

/// The role of a change of model that a resume does not restore.
const TEMPORARY: &str = "fallback";

pub(crate) struct Models {
    out: Rc<Outlet>,
    /// The agent's id, if it is a subagent.
    child: Option<String>,
    current: RefCell<Rc<Model>>,
    fallback: RefCell<Option<Fallback>>,
    /// The model that last gave a good answer.
    served: RefCell<Option<Serving>>,
}

/// An agent's stay on a model of the chain.
struct Fallback {
    primary: Rc<Model>,
    /// When omp goes back to the primary, at the start of a run.
    until_ms: u64,
    /// The present model has answered, and that has been reported.
    served: bool,
}

/// The model that omp credits with an agent's work.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Serving {
    pub(super) model: Rc<Model>,
    pub(super) is_fallback: bool,
}

/// The role whose chain a scenario's `fallback` is, for a subagent or else for a top-level agent.
pub(super) fn role(child: Option<&str>) -> String {
    child.map_or("default".into(), |id| format!("subagent:{id}"))
}

/// The model with which an agent begins: the session's own, unless `--model` names one for a
/// top-level agent.
fn first_model(world: &World, session: &Session, is_child: bool) -> Rc<Model> {
    let entries = session.entries().iter().rev();
    let notes = entries.filter(|entry| entry.role().is_none());
    let mut lasting = notes.map(|entry| entry.fields()).filter(|fields| {
        fields.kind == "model_change" && fields.role.as_deref() != Some(TEMPORARY)
    });
    let saved = lasting.find_map(|fields| Some(world.scenario.model(&fields.model?)));
    let is_known =
        |model: &Model| world.scenario.settings.models.is_empty() || world.models().contains(model);
    match saved.filter(|model| is_child || (world.args.model.is_none() && is_known(model))) {
        Some(model) => model.into(),
        None => world.model(),
    }
}

impl Models {
    pub(super) fn new(out: &Rc<Outlet>, child: Option<&str>) -> Self {
        Self {
            out: Rc::clone(out),
            child: child.map(String::from),
            current: first_model(&out.world, &out.session.borrow(), child.is_some()).into(),
            fallback: RefCell::default(),
            served: RefCell::default(),
        }
    }

    /// The model that the next request goes to.
    pub(crate) fn current(&self) -> Rc<Model> {
        Rc::clone(&self.current.borrow())
    }

    /// A client's choice, which also holds for the sessions that begin after it.
    pub(crate) fn choose(&self, model: Model, role: Option<&str>) {
        let model = Rc::new(model);
        self.fallback.take();
        self.out.world.set_model(Rc::clone(&model));
        self.change_model(model, role, false);
    }

    /// Turns to the next model in the chain, if there is one. `wait_ms` is what the provider asked for.
    pub(super) fn fall_back(&self, failed: &Assistant, wait_ms: u64) -> bool {
        let (world, from) = (&self.out.world, self.current());
        let primary = match &*self.fallback.borrow() {
            Some(fallback) => Rc::clone(&fallback.primary),
            None => Rc::clone(&from),
        };
        let mut chain = vec![Model::clone(&primary)];
        for name in &world.scenario.settings.fallback {
            let model = world.scenario.model(name.as_str());
            if !chain.contains(&model) {
                chain.push(model);
            }
        }
        let Some(to) = chain.into_iter().skip_while(|model| *model != *from).nth(1) else {
            return false;
        };
        let until_ms = match self.fallback.take() {
            Some(earlier) => earlier.until_ms,
            None => cooldown_ms(failed, wait_ms).saturating_add(world.clock.now_ms()),
        };
        self.fallback.replace(Some(Fallback {
            primary,
            until_ms,
            served: false,
        }));
        let error = failed.error_message().unwrap_or_default();
        let reason = format!("Request failed: {error}");
        let names = [self.selector(), to.to_string()];
        self.change_model(to.into(), Some(TEMPORARY), true);
        self.out.emit(Event::RetryFallbackApplied {
            from: &names[0],
            to: &names[1],
            role: &role(self.child.as_deref()),
            reason: world.release.has(FALLBACK_REASON).then_some(&reason),
        });
        true
    }

    /// Emits `retry_fallback_succeeded`, once for each model of the chain that answers.
    pub(super) fn report_fallback(&self) {
        let served = |fallback: &mut Fallback| std::mem::replace(&mut fallback.served, true);
        let was_reported = self.fallback.borrow_mut().as_mut().is_none_or(served);
        if !was_reported {
            let (model, role) = (&self.selector(), &role(self.child.as_deref()));
            self.out.emit(Event::RetryFallbackSucceeded { model, role });
        }
    }

    /// The present model, with the thinking level if there is one.
    fn selector(&self) -> String {
        if self.child.is_none() && self.out.world.has_thinking_level.get() {
            return format!("{}:off", self.current());
        }
        self.current().to_string()
    }

    /// The model that last gave a good answer, or else the present one.
    pub(super) fn serving(&self) -> Serving {
        self.served.borrow().clone().unwrap_or_else(|| Serving {
            model: self.current(),
            is_fallback: self.fallback.borrow().is_some(),
        })
    }

    /// Notes that the present model has given a good answer.
    pub(super) fn credit(&self) {
        self.served.take();
        self.served.replace(Some(self.serving()));
    }

    /// Goes back to the primary model once it has cooled down.
    pub(super) fn leave_fallback(&self) {
        let is_over = |fallback: &mut Fallback| fallback.until_ms <= self.out.world.clock.now_ms();
        let over = self.fallback.borrow_mut().take_if(is_over);
        if let Some(fallback) = over {
            self.change_model(fallback.primary, Some(TEMPORARY), false);
        }
    }

    fn change_model(&self, model: Rc<Model>, role: Option<&str>, is_fallback: bool) {
        let record = Record::model_change(&model.to_string(), role, is_fallback);
        self.out.append(&record);
        if self.current.replace(Rc::clone(&model)) != model {
            self.out.emit(Event::ModelChanged);
        }
    }
}

/// How long omp avoids a model that has failed. It reads the kind from the message's words, and the
/// fake from the status.
fn cooldown_ms(failed: &Assistant, wait_ms: u64) -> u64 {
    match failed.error.as_ref().and_then(|error| error.status) {
        _ if wait_ms > 0 => wait_ms,
        Some(429) => 30_000,
        Some(500..) => 20_000,
        _ => 300_000,
    }
}
