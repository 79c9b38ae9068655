//! The command lines of the subcommands that the fake answers.

use super::not_modelled;
use crate::shared::exit::EarlyExit;
use crate::shared::words::listed;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ProbeName {
    Models,
    Config,
    Usage,
    Plugin,
}

/// A call of one of them.
#[derive(Debug)]
pub(crate) struct Probe {
    pub(crate) name: ProbeName,
    /// Its arguments that are no flags.
    words: Vec<String>,
    pub(crate) json: bool,
    pub(crate) provider: Option<String>,
    pub(crate) redact: bool,
}

/// What omp takes after a subcommand's name.
struct SubcommandSyntax {
    name: ProbeName,
    /// The first arguments that the fake answers, and those that it refuses. With neither, any will do.
    actions: (&'static str, &'static str),
    /// The flags that the fake refuses.
    unplayed_flags: &'static str,
}

fn grammar(subcommand: &str) -> Option<SubcommandSyntax> {
    let (name, actions, unplayed_flags) = match subcommand {
        "models" => (
            ProbeName::Models,
            ("", ""),
            "--kind --extension -e --config",
        ),
        "config" => (
            ProbeName::Config,
            ("list get path", "set reset init-xdg"),
            "",
        ),
        "usage" => (
            ProbeName::Usage,
            ("", "invalidate clients"),
            "--history --days -d",
        ),
        "plugin" | "plugins" => (
            ProbeName::Plugin,
            (
                "list",
                "install uninstall link doctor features config enable disable marketplace \
                 discover upgrade",
            ),
            "--fix --force --dry-run --local -l --enable --disable --set --scope",
        ),
        _ => return None,
    };
    Some(SubcommandSyntax {
        name,
        actions,
        unplayed_flags,
    })
}

impl Probe {
    pub(super) fn parse(
        subcommand: &str,
        mut arguments: impl Iterator<Item = String>,
    ) -> Result<Self, EarlyExit> {
        let grammar = grammar(subcommand).ok_or_else(|| not_modelled(subcommand))?;
        let wrong = |why: String| {
            EarlyExit::omp(format!(
                "error: {why}\n\nRun `omp {subcommand} --help` for details."
            ))
        };
        let mut probe = Self {
            name: grammar.name,
            words: Vec::new(),
            json: false,
            provider: None,
            redact: false,
        };
        while let Some(argument) = arguments.next() {
            let (flag, attached) = match argument.split_once('=') {
                Some((flag, value)) => (flag, Some(value.to_owned())),
                None => (argument.as_str(), None),
            };
            match (probe.name, flag) {
                _ if !flag.starts_with('-') => probe.words.push(argument),
                (_, "--") => probe.words.extend(arguments.by_ref()),
                (_, "--json") | (ProbeName::Usage, "-j") => probe.json = true,
                (ProbeName::Usage, "--redact" | "-r") => probe.redact = true,
                (ProbeName::Usage, "--provider" | "-p") => {
                    probe.provider = attached.or_else(|| arguments.next());
                }
                (ProbeName::Models, "--no-extensions") => {}
                _ if listed("--help -h", flag) || listed(grammar.unplayed_flags, flag) => {
                    return Err(not_modelled(&format!("{subcommand} {flag}")));
                }
                _ => return Err(wrong(format!("Unknown option '{flag}'."))),
            }
        }
        let (played, refused) = grammar.actions;
        match probe.word(0).filter(|_| !refused.is_empty()) {
            Some(action) if listed(refused, action) => {
                Err(not_modelled(&format!("{subcommand} {action}")))
            }
            Some(action) if !listed(played, action) => {
                let all = format!("{played} {refused}").trim().replace(' ', ", ");
                Err(wrong(format!(
                    "Expected action to be one of: {all}; got \"{action}\""
                )))
            }
            _ => Ok(probe),
        }
    }

    pub(crate) fn word(&self, index: usize) -> Option<&str> {
        self.words.get(index).map(String::as_str)
    }
}
