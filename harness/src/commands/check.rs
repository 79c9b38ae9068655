//! `ompkit check`: which cases the command line picks.

use std::io;
use std::path::PathBuf;

use crate::alarm::report::{Case, Status};
use crate::alarm::results::Results;
use crate::alarm::runner::Plan;
use crate::suites::generate::{self, Draw};
use crate::suites::{self, scenarios};

pub const SUITES: [&str; 12] = [
    "print",
    "fidelity",
    "flags",
    "subcommands",
    "rpc",
    "commands",
    "conversations",
    "bridge",
    "smoke",
    "acp",
    "staging",
    "details",
];

/// What the user asked for. They add up, and none at all means every built-in check.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub suites: Vec<String>,
    /// Names of cases.
    pub checks: Vec<String>,
    /// Scenario files, and folders of them.
    pub scenarios: Vec<PathBuf>,
    pub generated: Vec<Draw>,
}

impl Selection {
    /// Whether every built-in check is in it.
    pub fn is_whole(&self) -> bool {
        let has_none = self.suites.is_empty() && self.checks.is_empty();
        (has_none && self.scenarios.is_empty() && self.generated.is_empty())
            || SUITES
                .iter()
                .all(|suite| self.suites.iter().any(|each| each == suite))
    }

    /// The generated conversations in it, asked for by number or by name.
    pub fn draws(&self) -> impl Iterator<Item = Draw> {
        let named = self.checks.iter().filter_map(|name| Draw::named(name));
        self.generated.iter().copied().chain(named)
    }

    fn has(&self, name: &str) -> bool {
        let suite = name.split('/').next();
        self.is_whole()
            || self.suites.iter().any(|each| Some(each.as_str()) == suite)
            || self.checks.iter().any(|each| each == name)
    }

    fn touches(&self, suite: &str) -> bool {
        let mut names = self.suites.iter().chain(&self.checks);
        self.is_whole() || names.any(|name| name.split('/').next() == Some(suite))
    }

    pub fn plan(&self) -> io::Result<Plan> {
        let mut checks = suites::all(|suite| self.touches(suite))?;
        for check in &mut checks {
            check.cases.retain(|(name, _)| self.has(name));
        }
        checks.extend(generate::checks(self.draws())?);
        let mut plan = Plan::default();
        for check in checks {
            plan.add(check, |name| ["--check".into(), name.into()]);
        }
        if let Some(name) = self.checks.iter().find(|name| !plan.has(name)) {
            let problem = format!("no check is named `{name}`; `ompkit check --list` shows them");
            return Err(io::Error::other(problem));
        }
        for (path, check) in scenarios::own(&self.scenarios)? {
            let path = path.display().to_string();
            if let Some((name, _)) = check.cases.iter().find(|(name, _)| plan.has(name)) {
                return Err(io::Error::other(format!(
                    "{path} is a second `{name}`; rename it"
                )));
            }
            plan.add(check, |_| ["--scenario".into(), path.clone()]);
        }
        Ok(plan)
    }
}

/// A note for each generated conversation that the fake refused, and which is so not compared.
pub fn refusals(results: &Results) -> Vec<String> {
    let cases = results.cases.iter().map(|(case, _)| case);
    let refusal = |case: &Case| match &case.status {
        Status::Skipped { reason } if case.name.starts_with(generate::PREFIX) => {
            Some(format!("{} is not compared: {reason}", case.name))
        }
        _ => None,
    };
    cases.filter_map(refusal).collect()
}
