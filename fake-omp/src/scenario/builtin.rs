//! The scenarios that ship with the fake. Only the one in use is ever parsed.

use super::{Error, Scenario};

macro_rules! files {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../scenarios/", $name, ".toml")))),*]
    };
}

const PRINT: &[(&str, &str)] = files! {
    "plain" "tool-loop"
};

/// The mode of omp that a built-in scenario is written for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// `omp -p`.
    Print,
    /// `omp --mode rpc` or `rpc-ui`.
    Rpc,
}

/// A scenario that ships with the fake.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct Builtin {
    /// What `FAKE_OMP_SCENARIO` calls it.
    pub name: &'static str,
    /// Its TOML.
    pub text: &'static str,
    /// The mode that it is written for.
    pub mode: Mode,
}

impl Builtin {
    /// Every built-in scenario.
    pub fn all() -> impl Iterator<Item = Self> {
        [(Mode::Print, PRINT)]
            .into_iter()
            .flat_map(|(mode, files)| {
                (files.iter()).map(move |&(name, text)| Self { name, text, mode })
            })
    }

    /// The one of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|builtin| builtin.name == name)
    }

    /// Parses it.
    pub fn parse(self) -> Result<Scenario, Error> {
        Scenario::parse(self.name, self.text)
    }
}
