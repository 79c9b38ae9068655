//! What omp's command line asks of the fake, and what omp or the fake refuses in it.

mod about;
mod probe;

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

pub(crate) use crate::shared::argv::Mode;
use crate::shared::argv::{CommandLine, ModelFlags};
use crate::shared::exit::EarlyExit;
use crate::shared::release::Release;
use crate::shared::scenario::ApprovalMode;
use crate::shared::tools::comes_with;
use crate::shared::words::{listed, plural};
use about::About;
pub(crate) use probe::{Probe, ProbeName};

/// Words that omp refuses as its only argument, since they look like subcommands.
const RESERVED: &str =
    "disable discover enable extensions list marketplace remove uninstall upgrade";

const SERVICE_TIERS: &str = "none, auto, default, flex, scale, priority";

#[derive(Debug, Default)]
pub(crate) struct Args {
    /// What to print in place of running.
    pub(crate) about: Option<About>,
    /// A subcommand to answer in place of running.
    pub(crate) probe: Option<Probe>,
    pub(crate) print: bool,
    pub(crate) print_thoughts: bool,
    pub(crate) mode: Mode,
    /// `--model` as it was given.
    pub(crate) model: Option<String>,
    pub(crate) model_flags: ModelFlags,
    pub(crate) profile: Option<String>,
    pub(crate) no_title: bool,
    /// Each is text, or the path of a file that holds it.
    pub(crate) system_prompt: Option<String>,
    pub(crate) appended_system_prompt: Option<String>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) added_folders: Vec<PathBuf>,
    /// An id, the start of one, or a path. Empty where omp would open its picker.
    pub(crate) resume: Option<String>,
    pub(crate) resume_latest: bool,
    /// The session to copy: an id, the start of one, or a path.
    pub(crate) fork: Option<String>,
    pub(crate) no_session: bool,
    pub(crate) session_dir: Option<PathBuf>,
    pub(crate) no_tools: bool,
    pub(crate) no_lsp: bool,
    pub(crate) no_rules: bool,
    pub(crate) no_skills: bool,
    /// Patterns for the names of the only skills.
    pub(crate) skills: Option<Vec<String>>,
    /// RPC mode opens no dialog.
    pub(crate) no_ui: bool,
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) auto_approve: bool,
    pub(crate) approval_mode: Option<ApprovalMode>,
    pub(crate) max_time: Option<Duration>,
    pub(crate) allow_home: bool,
    pub(crate) configs: Vec<PathBuf>,
    /// The long name of each flag.
    pub(crate) flags: Vec<&'static str>,
    pub(crate) extensions: Vec<PathBuf>,
    /// `--models` has a `*`.
    pub(crate) has_model_pattern: bool,
    /// Prompts.
    pub(crate) messages: Vec<String>,
    /// `@path` arguments.
    pub(crate) files: Vec<String>,
}

impl Args {
    pub(crate) fn parse(line: &CommandLine, release: &Release) -> Result<Self, EarlyExit> {
        let mut args = Self {
            mode: line.mode,
            model_flags: line.model_flags(),
            messages: line.messages.clone(),
            files: line.files.clone(),
            flags: line.flags.iter().map(|(name, _)| *name).collect(),
            ..Self::default()
        };
        match line.words.first().map(String::as_str) {
            Some("--version" | "-v") => return Ok(args.asking(About::Version)),
            Some("help") => return Ok(args.asking(About::Help)),
            Some(word) if line.words.len() == 1 && listed(RESERVED, word) => {
                return Err(EarlyExit::omp(format!(
                    "error: `omp {word}` is not a command"
                )));
            }
            Some(word) if line.subcommand == Some(0) => {
                args.probe = Some(Probe::parse(word, line.words[1..].iter().cloned())?);
                return Ok(args);
            }
            _ => {}
        }
        for (name, value) in &line.flags {
            args.set(release, name, value.clone())?;
        }
        if line.asks_for_help() {
            args.about = Some(About::Help);
        }
        if let Some(at) = line.subcommand {
            return Err(not_modelled(&line.words[at]));
        }
        if args.about.is_some() {
            return Ok(args);
        }
        let unknown = &line.unknown_flags;
        if !unknown.is_empty() {
            let plural = plural(unknown.len());
            return Err(EarlyExit::usage(format_args!(
                "unknown flag{plural}: {}",
                unknown.join(", ")
            )));
        }
        if args.no_ui && args.mode != Mode::Rpc {
            return Err(EarlyExit::omp("Error: --no-ui requires --mode rpc"));
        }
        let has = |flag: &str| line.flags.iter().any(|it| it.0 == flag && !it.1.is_empty());
        if has("api-key") && !has("model") && !has("models") {
            return Err(EarlyExit::omp(
                "--api-key requires a model to be specified via --model or --models",
            ));
        }
        Ok(args)
    }

    fn asking(mut self, about: About) -> Self {
        self.about = Some(about);
        self
    }

    fn set(&mut self, release: &Release, name: &str, value: String) -> Result<(), EarlyExit> {
        match name {
            "help" => self.about = Some(About::Help),
            "version" => self.about = self.about.or(Some(About::BareVersion)),
            "print" => self.print = true,
            "print-thoughts" => self.print_thoughts = true,
            "model" => self.model = Some(value),
            "models" => self.has_model_pattern = value.contains('*'),
            "profile" => self.profile = Some(value),
            "no-title" => self.no_title = true,
            "system-prompt" => self.system_prompt = Some(value),
            "append-system-prompt" => self.appended_system_prompt = Some(value),
            "cwd" => self.cwd = Some(value.into()),
            "add-dir" if value.starts_with('~') => return Err(not_modelled("--add-dir ~")),
            "add-dir" => self.added_folders.push(value.into()),
            "resume" | "session" => self.resume = Some(value),
            "continue" => self.resume_latest = true,
            "fork" => self.fork = Some(value).filter(|source| !source.is_empty()),
            "no-session" => self.no_session = true,
            "session-dir" => self.session_dir = Some(value.into()),
            "allow-home" => self.allow_home = true,
            "config" => self.configs.push(value.into()),
            "no-skills" => self.no_skills = true,
            "skills" if value.contains(['?', '[', '{', '!', '\\']) => {
                return Err(not_modelled(&format!("--skills {value}")));
            }
            "skills" => self.skills = Some(value.split(',').map(|it| it.trim().into()).collect()),
            "no-rules" => self.no_rules = true,
            "no-ui" => self.no_ui = true,
            "no-lsp" => self.no_lsp = true,
            "no-tools" => self.no_tools = true,
            "tools" => {
                let names = value
                    .split(',')
                    .map(str::trim)
                    .filter(|name| !name.is_empty());
                self.tools = Some(names.map(|name| canonical_tool(release, name)).collect());
            }
            "auto-approve" | "yolo" => self.auto_approve = true,
            "approval-mode" => {
                let mode = serde_json::from_value(value.into());
                self.approval_mode = mode.ok().or(self.approval_mode);
            }
            "service-tier" if !SERVICE_TIERS.split(", ").any(|tier| tier == value) => {
                return Err(invalid(
                    name,
                    &value,
                    format_args!("one of {SERVICE_TIERS}"),
                ));
            }
            "max-time" => self.max_time = Some(max_time(&value)?),
            "extension" | "hook" | "trusted-extension" => self.extensions.push(value.into()),
            // The catalogue says what becomes of the rest.
            _ => {}
        }
        Ok(())
    }
}

fn max_time(value: &str) -> Result<Duration, EarlyExit> {
    let text = value.trim();
    let (number, unit) = [('s', 1.0), ('m', 60.0), ('h', 3600.0)]
        .into_iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))
        .unwrap_or((text, 1.0));
    number
        .parse::<f64>()
        .ok()
        .and_then(|number| Duration::try_from_secs_f64(number * unit).ok())
        .filter(|time| !time.is_zero())
        .ok_or_else(|| {
            invalid(
                "max-time",
                value,
                "seconds, or a time such as 90s, 5m or 2h",
            )
        })
}

fn invalid(flag: &str, value: &str, wanted: impl Display) -> EarlyExit {
    let value = Value::from(value);
    EarlyExit::usage(format_args!(
        "Invalid --{flag} value: {value}. Give {wanted}."
    ))
}

/// A name in `--tools`, as omp understands it.
fn canonical_tool(release: &Release, name: &str) -> String {
    match name.to_lowercase().as_str() {
        lower if comes_with(release, lower) => lower,
        "search" => "grep",
        "find" => "glob",
        _ => name,
    }
    .into()
}

fn not_modelled(what: &str) -> EarlyExit {
    EarlyExit::fake(crate::shared::exit::not_modelled(format_args!(
        "`omp {what}`"
    )))
}
