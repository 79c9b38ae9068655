//! The level of thinking that is asked for, and what becomes of it on one model.

use crate::shared::json::{self, Json};
use crate::shared::scenario::{Abilities, Level};

/// omp's `defaultThinkingLevel`.
const DEFAULT_LEVEL: Level = Level::High;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Thinking {
    /// What any level becomes on a model that has none.
    Unset,
    Off,
    /// omp asks a model for the level of each prompt.
    Auto,
    At(Level),
}

impl Thinking {
    pub(crate) const DEFAULT: Self = Self::At(DEFAULT_LEVEL);

    pub(crate) fn named(name: &str) -> Self {
        match name {
            "off" => Self::Off,
            "auto" => Self::Auto,
            level => json::read_as(&level).map_or(Self::Unset, Self::At),
        }
    }

    /// The level with which a model begins.
    pub(crate) fn usual_for(model: &Abilities) -> Self {
        model.default_level.map_or(Self::DEFAULT, Self::At)
    }

    /// Undefined if it is unset.
    pub(crate) fn name(self) -> Json {
        match self {
            Self::Unset => Json::Undefined,
            Self::Off => "off".into(),
            Self::Auto => "auto".into(),
            Self::At(level) => Json::of(&level),
        }
    }

    /// As a transcript has it.
    pub(crate) fn name_or_null(self) -> Json {
        match self {
            Self::Unset => Json::Null,
            _ => self.name(),
        }
    }

    /// A level that the model lacks becomes its next lower one, or else its lowest.
    pub(crate) fn fitted_to(self, model: &Abilities) -> Self {
        match self {
            Self::At(wanted) => nearest(&model.levels, wanted),
            _ => self,
        }
    }

    /// The level in force. For `auto` that is the one before any prompt has been judged.
    pub(crate) fn in_force(self, model: &Abilities) -> Self {
        if self != Self::Auto {
            return self.fitted_to(model);
        }
        let mut levels = model.levels.clone();
        if levels.iter().any(|&level| level >= Level::Low) {
            levels.retain(|level| (Level::Low..=Level::Xhigh).contains(level));
        }
        nearest(&levels, model.default_level.unwrap_or(DEFAULT_LEVEL))
    }
}

fn nearest(levels: &[Level], wanted: Level) -> Thinking {
    let lower = levels.iter().rfind(|&&level| level <= wanted);
    let level = lower.or(levels.first()).copied();
    level.map_or(Thinking::Unset, Thinking::At)
}
