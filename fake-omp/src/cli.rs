//! omp's command line, read the way omp reads it. clap would refuse some of what omp lets pass.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use crate::exit::Exit;
use crate::scenario::ApprovalMode;

/// The flags that `omp --help` lists. A closing `=` marks one that takes a value.
const FLAGS: &str = "model= smol= slow= plan= prewalk no-prewalk prewalk-into= plan-yolo \
    plan-yolo-into= provider= api-key= system-prompt= append-system-prompt= allow-home profile= \
    alias= cwd= mode= config= add-dir= print continue resume= from-claude from-codex session-dir= \
    no-session models= no-tools no-lsp no-pty tools= thinking= service-tier= hide-thinking advisor \
    external-thinking hook= extension= no-extensions no-skills skills= no-rules export= no-title \
    print-thoughts max-time= auto-approve approval-mode=";

/// Flags that omp takes and leaves out of that list.
const UNLISTED: &str = "help version yolo session= fork= plugin-dir= trusted-extension= \
    provider-session-id= prompt-cache-key=";

const SHORT: [(&str, &str); 6] = [
    ("-p", "print"),
    ("-c", "continue"),
    ("-r", "resume"),
    ("-e", "extension"),
    ("-h", "help"),
    ("-v", "version"),
];

const SUBCOMMANDS: &str = "acp agents auth-broker auth-gateway bench browser-relay cleanse collab \
    commit completions compress config dry-balance gallery gc git grep grievances if-bench images \
    install join models plugin ps read render say search setup share shell ssh stats tiny-models \
    token ttsr update usage worktree";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Mode {
    #[default]
    Text,
    Json,
    Rpc,
    RpcUi,
}

impl Mode {
    pub(crate) fn is_rpc(self) -> bool {
        matches!(self, Self::Rpc | Self::RpcUi)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Args {
    pub(crate) help: bool,
    pub(crate) version: bool,
    pub(crate) print: bool,
    pub(crate) print_thoughts: bool,
    pub(crate) mode: Mode,
    pub(crate) model: Option<String>,
    pub(crate) provider: Option<String>,
    pub(crate) cwd: Option<PathBuf>,
    /// An id, the start of one, or a path. Empty where omp would open its picker.
    pub(crate) resume: Option<String>,
    pub(crate) resume_latest: bool,
    pub(crate) no_session: bool,
    pub(crate) session_dir: Option<PathBuf>,
    pub(crate) no_tools: bool,
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) auto_approve: bool,
    pub(crate) approval_mode: Option<ApprovalMode>,
    pub(crate) max_time: Option<Duration>,
    pub(crate) extensions: Vec<PathBuf>,
    /// Prompts.
    pub(crate) messages: Vec<String>,
    /// `@path` arguments.
    pub(crate) files: Vec<String>,
}

impl Args {
    pub(crate) fn parse(argv: &[OsString]) -> Result<Self, Exit> {
        let mut words = argv
            .iter()
            .map(|word| word.to_string_lossy().into_owned())
            .peekable();
        if let Some(first) = words.next_if(|word| SUBCOMMANDS.split(' ').any(|name| name == word)) {
            return Err(not_modelled(&first));
        }
        let mut args = Self::default();
        let mut unknown = Vec::new();
        while let Some(word) = words.next() {
            if word == "--" {
                args.messages.extend(words.by_ref());
            } else if let Some(path) = word.strip_prefix('@') {
                args.files.push(path.into());
            } else if word == "-" || !word.starts_with('-') {
                args.messages.push(word);
            } else {
                let (spelling, attached) = match word.split_once('=') {
                    Some((flag, value)) if flag.starts_with("--") => (flag, Some(value.to_owned())),
                    _ => (word.as_str(), None),
                };
                match lookup(spelling) {
                    None => unknown.push(spelling.to_owned()),
                    Some((name, false)) => args.set(name, String::new())?,
                    Some((name @ ("resume" | "session"), true)) => {
                        let id = attached.or_else(|| words.next_if(|next| !next.starts_with('-')));
                        args.set(name, id.unwrap_or_default())?;
                    }
                    Some((name, true)) => {
                        if let Some(value) = attached.or_else(|| words.next()) {
                            args.set(name, value)?;
                        }
                    }
                }
            }
        }
        if unknown.is_empty() || args.help || args.version {
            return Ok(args);
        }
        let plural = if unknown.len() == 1 { "" } else { "s" };
        Err(Exit::usage(format_args!(
            "unknown flag{plural}: {}",
            unknown.join(", ")
        )))
    }

    fn set(&mut self, name: &str, value: String) -> Result<(), Exit> {
        match name {
            "help" => self.help = true,
            "version" => self.version = true,
            "print" => self.print = true,
            "print-thoughts" => self.print_thoughts = true,
            "mode" => {
                self.mode = match value.as_str() {
                    "text" => Mode::Text,
                    "json" => Mode::Json,
                    "rpc" => Mode::Rpc,
                    "rpc-ui" => Mode::RpcUi,
                    "acp" => return Err(not_modelled("--mode acp")),
                    // omp says nothing of a mode that it does not know.
                    _ => self.mode,
                }
            }
            "model" => self.model = Some(value),
            "provider" => self.provider = Some(value),
            "cwd" => self.cwd = Some(value.into()),
            "resume" | "session" => self.resume = Some(value),
            "continue" => self.resume_latest = true,
            "no-session" => self.no_session = true,
            "session-dir" => self.session_dir = Some(value.into()),
            "no-tools" => self.no_tools = true,
            "tools" => {
                let names = value
                    .split(',')
                    .map(str::trim)
                    .filter(|name| !name.is_empty());
                self.tools = Some(names.map(str::to_lowercase).collect());
            }
            "auto-approve" | "yolo" => self.auto_approve = true,
            "approval-mode" => self.approval_mode = serde_json::from_value(value.into()).ok(),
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
fn lookup(spelling: &str) -> Option<(&'static str, bool)> {
    let short = SHORT.iter().find(|(short, _)| *short == spelling);
    let wanted = short
        .map(|(_, long)| *long)
        .or(spelling.strip_prefix("--"))?;
    (FLAGS.split(' ').chain(UNLISTED.split(' ')))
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
            Exit::usage(format_args!(
                "Invalid --max-time value: {}. Expected a positive number of seconds or duration \
                 like \"5s\", \"10m\", \"1h\".",
                Value::from(value)
            ))
        })
}

fn not_modelled(what: &str) -> Exit {
    Exit::fake(format_args!(
        "`omp {what}` is not modelled; the fake plays print mode and RPC mode"
    ))
}

/// `--help`, with the flags laid out as omp lays them out, since programs read them from there.
pub(crate) fn help(version: &str) -> String {
    let mut text = format!("omp v{version}\n\nUSAGE\n  $ omp [COMMAND]\n\nFLAGS\n");
    for flag in FLAGS.split(' ') {
        let name = flag.trim_end_matches('=');
        let short = SHORT.iter().find(|(_, long)| *long == name);
        let short = short.map_or(String::new(), |(short, _)| format!("{short},"));
        let value = if flag.ends_with('=') { "<value>" } else { "" };
        let _ = writeln!(text, "  {short:3} --{flag}{value}");
    }
    text + include_str!("help.txt")
}
