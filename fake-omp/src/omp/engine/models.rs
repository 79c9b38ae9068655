//! Which model an agent asks, and at which level of thinking: the one that it was given, or after a
//! failure the next in the chain.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Outlet;
use crate::omp::event::Event;
use crate::omp::message::Assistant;
use crate::omp::session::{Record, Session};
use crate::omp::thinking::Thinking;
use crate::omp::world::World;
use crate::shared::release::FALLBACK_REASON;
use crate::shared::scenario::{Abilities, Model};

/// The role of a change of model that a resume does not restore.
const TEMPORARY: &str = "fallback";

pub(crate) struct Models {
    out: Rc<Outlet>,
    /// The agent's id, if it is a subagent.
    child: Option<String>,
    current: RefCell<Rc<Model>>,
    /// The level in force. The session has the one that was asked for, which may be `auto`.
    level: Cell<Thinking>,
    fallback: RefCell<Option<Fallback>>,
    /// The model that last gave a good answer.
    served: RefCell<Option<Serving>>,
}

/// An agent's stay on a model of the chain.
struct Fallback {
    primary: Rc<Model>,
    /// The level on the primary, and before the latest step along the chain. omp goes back to the
    /// first only if the second still holds.
    thinking: (Thinking, Thinking),
    /// When omp goes back to the primary, at the start of a run.
    until_ms: u64,
    /// The present model has answered, and that has been reported.
    served: bool,
}

/// The model that omp credits with an agent's work.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Serving {
    pub(super) model: Rc<Model>,
    pub(super) level: Thinking,
    pub(super) is_fallback: bool,
}

/// The role whose chain a scenario's `fallback` is, for a subagent or else for a top-level agent.
pub(super) fn role(child: Option<&str>) -> String {
    child.map_or("default".into(), |id| format!("subagent:{id}"))
}

/// The model with which an agent begins: the session's own, unless `--model` names one for a
/// top-level agent at omp's launch.
fn first_model(world: &World, session: &Session, is_child: bool) -> Rc<Model> {
    let entries = session.entries().iter().rev();
    let notes = entries.filter(|entry| entry.role().is_none());
    let mut lasting = notes.map(|entry| entry.fields()).filter(|fields| {
        fields.kind == "model_change" && fields.role.as_deref() != Some(TEMPORARY)
    });
    let saved = lasting.find_map(|fields| Some(world.scenario.model(&fields.model?)));
    let is_known =
        |model: &Model| world.scenario.settings.models.is_empty() || world.models().contains(model);
    let is_free = world.args.model.is_none() || session.is_switched_to;
    match saved.filter(|model| is_child || (is_free && is_known(model))) {
        Some(model) => model.into(),
        None => world.model(),
    }
}

impl Models {
    pub(super) fn new(out: &Rc<Outlet>, child: Option<&str>) -> Self {
        let mut session = out.session.borrow_mut();
        let model = first_model(&out.world, &session, child.is_some());
        let abilities = model.abilities(&out.world.release);
        // The `task` agent leaves its level to omp, whatever its parent's is.
        let wanted = child.map_or(session.thinking, |_| Thinking::Auto);
        session.thinking = wanted.fitted_to(&abilities);
        let level = session.thinking.in_force(&abilities).into();
        out.abilities.replace(abilities);
        Self {
            out: Rc::clone(out),
            child: child.map(String::from),
            current: model.into(),
            level,
            fallback: RefCell::default(),
            served: RefCell::default(),
        }
    }

    /// The model that the next request goes to.
    pub(crate) fn current(&self) -> Rc<Model> {
        Rc::clone(&self.current.borrow())
    }

    pub(crate) fn abilities(&self) -> Abilities {
        self.out.abilities.borrow().clone()
    }

    /// The level that was asked for.
    pub(crate) fn thinking(&self) -> Thinking {
        self.out.session.borrow().thinking
    }

    /// The level in force.
    pub(crate) fn level(&self) -> Thinking {
        self.level.get()
    }

    pub(crate) fn set_thinking(&self, wanted: Thinking) {
        let abilities = self.abilities();
        let (thinking, level) = (wanted.fitted_to(&abilities), wanted.in_force(&abilities));
        if (thinking, level) == (self.thinking(), self.level.replace(level)) {
            return;
        }
        self.out.session.borrow_mut().thinking = thinking;
        self.out.append(&Record::thinking_level(level, thinking));
        self.out.emit(Event::ThinkingLevelChanged {
            thinking_level: &level.name(),
            configured: (thinking == Thinking::Auto).then_some("auto"),
        });
    }

    /// Goes on to the model's next level and gives that. None if the model does not reason.
    pub(crate) fn cycle_thinking(&self) -> Option<Thinking> {
        let abilities = Some(self.abilities()).filter(|it| it.reasons)?;
        let mut cycle = vec![Thinking::Off, Thinking::Auto];
        cycle.extend(abilities.levels.into_iter().map(Thinking::At));
        let place = cycle.iter().position(|&it| it == self.thinking());
        let next = cycle[place.map_or(0, |place| (place + 1) % cycle.len())];
        self.set_thinking(next);
        Some(next)
    }

    /// A client's choice, which also holds for the sessions that begin after it. One that is made
    /// for a role brings the model's own default level.
    pub(crate) fn choose(&self, model: Model, role: Option<&str>) {
        let model = Rc::new(model);
        self.fallback.take();
        self.out.world.set_model(Rc::clone(&model));
        self.change_model(model, role, false);
        let own = self.abilities().default_level;
        let own = own.filter(|_| role.is_some() && self.thinking() != Thinking::Auto);
        self.set_thinking(own.map_or(self.thinking(), Thinking::At));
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
        let (until_ms, first_thinking) = match self.fallback.take() {
            Some(earlier) => (earlier.until_ms, earlier.thinking.0),
            None => {
                let until_ms = cooldown_ms(failed, wait_ms).saturating_add(world.clock.now_ms());
                (until_ms, self.thinking())
            }
        };
        self.fallback.replace(Some(Fallback {
            primary,
            thinking: (first_thinking, self.thinking()),
            until_ms,
            served: false,
        }));
        let error = failed.error_message().unwrap_or_default();
        let reason = format!("Request failed: {error}");
        let names = [self.selector(), to.to_string()];
        self.change_model(to.into(), Some(TEMPORARY), true);
        self.set_thinking(self.thinking());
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
        match self.level().name().as_str() {
            Some(level) => format!("{}:{level}", self.current()),
            None => self.current().to_string(),
        }
    }

    /// The model that last gave a good answer, or else the present one.
    pub(super) fn serving(&self) -> Serving {
        self.served.borrow().clone().unwrap_or_else(|| Serving {
            model: self.current(),
            level: self.level(),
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
            let ((first, latest), now) = (fallback.thinking, self.thinking());
            self.set_thinking(if now == latest { first } else { now });
        }
    }

    fn change_model(&self, model: Rc<Model>, role: Option<&str>, is_fallback: bool) {
        let record = Record::model_change(&model.to_string(), role, is_fallback);
        self.out.append(&record);
        let abilities = model.abilities(&self.out.world.release);
        self.out.abilities.replace(abilities);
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
