//! omp's command line, read the way omp reads it. clap would refuse some of what omp lets pass.

mod about;
mod probe;

use std::ffi::OsString;
use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use crate::exit::Exit;
use crate::release::{FLAGS, Release, SUBCOMMANDS, TOOLS, UNLISTED_FLAGS};
use crate::scenario::ApprovalMode;
use crate::words::{listed, plural};
use about::About;
pub(crate) use probe::{Probe, ProbeName};

const SHORT: [(&str, &str); 6] = [
    ("-p", "print"),
    ("-c", "continue"),
    ("-r", "resume"),
    ("-e", "extension"),
    ("-h", "help"),
    ("-v", "version"),
];

/// Words that omp refuses as its only argument, since they look like subcommands.
const RESERVED: &str =
    "disable discover enable extensions list marketplace remove uninstall upgrade";

const SERVICE_TIERS: &str = "none, auto, default, flex, scale, priority";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    #[default]
    Text,
    Json,
    Rpc,
    RpcUi,
    Acp,
}

#[derive(Debug, Default)]
pub(crate) struct Args {
    /// What to print in place of running.
    pub(crate) about: Option<About>,
    /// A subcommand to answer in place of running.
    pub(crate) probe: Option<Probe>,
    pub(crate) print: bool,
    pub(crate) print_thoughts: bool,
    pub(crate) mode: Mode,
    pub(crate) model: Option<String>,
    pub(crate) provider: Option<String>,
    /// With commas between.
    pub(crate) models: Option<String>,
    pub(crate) profile: Option<String>,
    pub(crate) no_title: bool,
    /// Each is text, or the path of a file that holds it.
    pub(crate) system_prompt: Option<String>,
    pub(crate) appended_system_prompt: Option<String>,
    pub(crate) cwd: Option<PathBuf>,
    /// An id, the start of one, or a path. Empty where omp would open its picker.
    pub(crate) resume: Option<String>,
    pub(crate) resume_latest: bool,
    pub(crate) no_session: bool,
    pub(crate) session_dir: Option<PathBuf>,
    pub(crate) no_tools: bool,
    pub(crate) no_rules: bool,
    /// RPC mode opens no dialog.
    pub(crate) no_ui: bool,
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) auto_approve: bool,
    pub(crate) approval_mode: Option<ApprovalMode>,
    pub(crate) max_time: Option<Duration>,
    pub(crate) allow_home: bool,
    pub(crate) configs: Vec<PathBuf>,
    /// A flag that brings a second model into a run.
    pub(crate) unplayed_flag: Option<String>,
    pub(crate) extensions: Vec<PathBuf>,
    /// Prompts.
    pub(crate) messages: Vec<String>,
    /// `@path` arguments.
    pub(crate) files: Vec<String>,
}

impl Args {
    pub(crate) fn parse(argv: &[OsString], release: &Release) -> Result<Self, Exit> {
        let mut words = argv
            .iter()
            .map(|word| word.to_string_lossy().into_owned())
            .peekable();
        let mut args = Self::default();
        match words.peek().map(String::as_str) {
            Some("--version" | "-v") => return Ok(args.asking(About::Version)),
            Some("help") => return Ok(args.asking(About::Help)),
            Some(word) if argv.len() == 1 && listed(RESERVED, word) => {
                return Err(Exit::omp(format!("error: `omp {word}` is not a command")));
            }
            Some(word) if word != "acp" && release.knows(SUBCOMMANDS, word) => {
                let subcommand = words.next().unwrap_or_default();
                args.probe = Some(Probe::parse(&subcommand, words)?);
                return Ok(args);
            }
            _ => {}
        }
        let mut unknown = Vec::new();
        // The first word that is no flag names a subcommand if it can, even after `-p`.
        let mut first = true;
        while let Some(word) = words.next() {
            if word == "--" {
                args.messages.extend(words.by_ref());
            } else if word == "-" || !word.starts_with('-') {
                match (std::mem::take(&mut first), word.strip_prefix('@')) {
                    (_, Some(path)) => args.files.push(path.into()),
                    (true, _) if word == "launch" => {}
                    (true, _) if word == "acp" => args.mode = Mode::Acp,
                    (true, _) if release.knows(SUBCOMMANDS, &word) => {
                        return Err(not_modelled(&word));
                    }
                    _ => args.messages.push(word),
                }
            } else {
                let (spelling, attached) = match word.split_once('=') {
                    Some((flag, value)) if flag.starts_with("--") => (flag, Some(value.to_owned())),
                    _ => (word.as_str(), None),
                };
                match lookup(release, spelling) {
                    None => unknown.push(spelling.to_owned()),
                    Some((name, false)) => args.set(release, name, String::new())?,
                    Some((name @ ("resume" | "session"), true)) => {
                        let id = attached.or_else(|| words.next_if(|next| !next.starts_with('-')));
                        args.set(release, name, id.unwrap_or_default())?;
                    }
                    Some((name, true)) => {
                        if let Some(value) = attached.or_else(|| words.next()) {
                            args.set(release, name, value)?;
                        }
                    }
                }
            }
        }
        if args.no_ui && args.mode != Mode::Rpc && unknown.is_empty() && args.about.is_none() {
            return Err(Exit::omp("Error: --no-ui requires --mode rpc"));
        }
        if unknown.is_empty() || args.about.is_some() {
            return Ok(args);
        }
        let plural = plural(unknown.len());
        Err(Exit::usage(format_args!(
            "unknown flag{plural}: {}",
            unknown.join(", ")
        )))
    }

    fn asking(mut self, about: About) -> Self {
        self.about = Some(about);
        self
    }

    fn set(&mut self, release: &Release, name: &str, value: String) -> Result<(), Exit> {
        match name {
            "help" => self.about = Some(About::Help),
            "version" => self.about = self.about.or(Some(About::BareVersion)),
            "print" => self.print = true,
            "print-thoughts" => self.print_thoughts = true,
            "mode" => {
                self.mode = match value.as_str() {
                    "text" => Mode::Text,
                    "json" => Mode::Json,
                    "rpc" => Mode::Rpc,
                    "rpc-ui" => Mode::RpcUi,
                    "acp" => Mode::Acp,
                    // omp says nothing of a mode that it does not know.
                    _ => self.mode,
                }
            }
            "model" => self.model = Some(value),
            "models" => self.models = Some(value),
            "profile" => self.profile = Some(value),
            "no-title" => self.no_title = true,
            "provider" => self.provider = Some(value),
            "system-prompt" => self.system_prompt = Some(value),
            "append-system-prompt" => self.appended_system_prompt = Some(value),
            "cwd" => self.cwd = Some(value.into()),
            "resume" | "session" => self.resume = Some(value),
            "continue" => self.resume_latest = true,
            "no-session" => self.no_session = true,
            "session-dir" => self.session_dir = Some(value.into()),
            "allow-home" => self.allow_home = true,
            "config" => self.configs.push(value.into()),
            "advisor" | "prewalk" | "prewalk-into" | "plan-yolo" | "plan-yolo-into" => {
                self.unplayed_flag = Some(format!("`--{name}`"));
            }
            "no-rules" => self.no_rules = true,
            "no-ui" => self.no_ui = true,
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
            "alias" | "export" | "fork" | "from-claude" | "from-codex" => {
                return Err(not_modelled(&format!("--{name}")));
            }
            // The rest change what the model is told, and a scenario has settled its replies.
            _ => {}
        }
        Ok(())
    }
}

/// A flag's long name, and whether it takes a value.
fn lookup(release: &Release, spelling: &str) -> Option<(&'static str, bool)> {
    let short = SHORT.iter().find(|(short, _)| *short == spelling);
    let wanted = short
        .map(|(_, long)| *long)
        .or(spelling.strip_prefix("--"))?;
    (release.list(FLAGS).chain(release.list(UNLISTED_FLAGS)))
        .map(|flag| (flag.trim_end_matches('='), flag.ends_with('=')))
        .find(|(name, _)| *name == wanted)
}

fn max_time(value: &str) -> Result<Duration, Exit> {
    let text = value.trim();
    let (number, unit) = [('s', 1.0), ('m', 60.0), ('h', 3600.0)]
        .into_iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))
        .unwrap_or((text, 1.0));
    (number.parse::<f64>().ok())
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

fn invalid(flag: &str, value: &str, wanted: impl Display) -> Exit {
    let value = Value::from(value);
    Exit::usage(format_args!(
        "Invalid --{flag} value: {value}. Give {wanted}."
    ))
}

/// A name in `--tools`, as omp understands it.
fn canonical_tool(release: &Release, name: &str) -> String {
    match name.to_lowercase().as_str() {
        lower if release.knows(TOOLS, lower) => lower,
        "search" => "grep",
        "find" => "glob",
        _ => name,
    }
    .into()
}

fn not_modelled(what: &str) -> Exit {
    Exit::fake(crate::exit::not_modelled(format_args!("`omp {what}`")))
}
