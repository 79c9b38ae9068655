//! What an agent may be given under enforced access. A roster can come from the branch under review,
//! and a flag or a variable can undo the enforcement in too many ways to list: another set of tools,
//! an extension, a settings file, a `PATH`. So the lists are of what is harmless.

use std::iter::Peekable;

use super::omp;
use super::plan::{Access, AgentError, Invocation};
use crate::config::{AgentKind, AgentSpec};

/// No key, proxy or address is here: with those, a roster chooses who reads the prompt.
const HARMLESS_VARIABLES: &[&str] = &[
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "LC_MESSAGES",
    "TZ",
    "NO_COLOR",
    "CI",
    "DO_NOT_TRACK",
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "MAX_THINKING_TOKENS",
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
];

const CODEX_SETTINGS: &[&str] = &[
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_verbosity",
];

/// The harmless forms of a flag.
enum Harmless {
    Never,
    Alone,
    WithValue(fn(&str) -> bool),
}

fn harmless(kind: AgentKind, flag: &str) -> Harmless {
    use AgentKind::{Claude, Codex, Omp, Opencode};
    match (kind, flag) {
        (
            Omp,
            "--model" | "--provider" | "--smol" | "--slow" | "--thinking" | "--service-tier"
            | "--max-time",
        )
        | (
            Claude,
            "--model" | "--fallback-model" | "--effort" | "--max-turns" | "--max-budget-usd",
        )
        | (Codex, "-m" | "--model")
        | (Opencode, "-m" | "--model" | "--variant" | "--title")
        | (Omp | Claude, "--append-system-prompt") => Harmless::WithValue(|_| true),
        (
            Omp,
            "--no-tools" | "--no-extensions" | "--no-skills" | "--no-rules" | "--no-lsp"
            | "--no-pty" | "--no-title" | "--no-session" | "--hide-thinking",
        )
        | (Claude, "--no-session-persistence" | "--disable-slash-commands")
        | (Codex, "--ephemeral")
        | (Opencode, "--pure") => Harmless::Alone,
        (Omp, "--tools") => Harmless::WithValue(|tools| {
            let reads = |tool| omp::READING_TOOLS.split(',').any(|known| known == tool);
            tools.split(',').all(reads)
        }),
        (Codex, "-c" | "--config") => Harmless::WithValue(|setting| {
            setting.split_once('=').is_some_and(|(key, value)| {
                let is_word = |c: char| c.is_ascii_alphanumeric() || c == '"';
                CODEX_SETTINGS.contains(&key) && value.chars().all(is_word)
            })
        }),
        _ => Harmless::Never,
    }
}

/// The flags that overrule those with which access is enforced.
fn overruling(kind: AgentKind) -> &'static [&'static str] {
    match kind {
        AgentKind::Omp => &["--tools"],
        AgentKind::Claude => &[
            "--tools",
            "--permission-mode",
            "--dangerously-skip-permissions",
        ],
        AgentKind::Codex => &[
            "-s",
            "--sandbox",
            "--full-auto",
            "--yolo",
            "--dangerously-bypass-approvals-and-sandbox",
        ],
        AgentKind::Opencode => &["--agent"],
        AgentKind::Antigravity | AgentKind::Command => &[],
    }
}

/// A flag with its values.
struct Argument<'a> {
    name: &'a str,
    words: Vec<&'a String>,
    is_harmless: bool,
}

impl<'a> Argument<'a> {
    fn take(
        kind: AgentKind,
        rest: &mut Peekable<impl Iterator<Item = &'a String>>,
    ) -> Option<Self> {
        let first = rest.next()?;
        let (name, attached) = match first.split_once('=') {
            Some((name, value)) if name.starts_with("--") => (name, Some(value)),
            _ => (first.as_str(), None),
        };
        // A value that looks like a flag is one to some parsers, so it is never taken as a value.
        let mut value = || rest.next_if(|word| !word.starts_with('-'));
        let mut words = vec![first];
        let is_harmless = match (harmless(kind, name), attached) {
            (Harmless::Alone, None) => true,
            (Harmless::WithValue(allows), Some(attached)) => {
                !attached.starts_with('-') && allows(attached)
            }
            (Harmless::WithValue(allows), None) => {
                words.extend(value());
                words.get(1).is_some_and(|value| allows(value))
            }
            (Harmless::Never | Harmless::Alone, _) => {
                words.extend(std::iter::from_fn(value));
                false
            }
        };
        Some(Self {
            name,
            words,
            is_harmless,
        })
    }

    /// Its name without any value, which may be a secret.
    fn shown(&self) -> String {
        if self.name.starts_with("--") {
            self.name.to_owned()
        } else if self.name.starts_with('-') {
            self.name.chars().take(2).collect()
        } else {
            "a word that is no flag".to_owned()
        }
    }
}

fn arguments(kind: AgentKind, words: &[String]) -> impl Iterator<Item = Argument<'_>> {
    let mut rest = words.iter().peekable();
    std::iter::from_fn(move || Argument::take(kind, &mut rest))
}

/// An agent as one turn runs it.
pub(super) struct Permitted {
    /// With the turn's own arguments added.
    pub(super) spec: AgentSpec,
    /// The names of the roster's flags and variables that are not in `spec`.
    pub(super) left_out: Vec<String>,
}

pub(super) fn permit(spec: &AgentSpec, invocation: &Invocation) -> Result<Permitted, AgentError> {
    let (kind, mut permitted, mut left_out) = (spec.kind, spec.clone(), Vec::new());
    let enforced = invocation.access == Access::EnforcedReadOnly;
    if enforced && !spec.trusted {
        permitted.extra_args.clear();
        for argument in arguments(kind, &spec.extra_args) {
            if argument.is_harmless {
                permitted
                    .extra_args
                    .extend(argument.words.into_iter().cloned());
            } else {
                left_out.push(argument.shown());
            }
        }
        let unlisted = |name: &String, _: &mut String| !HARMLESS_VARIABLES.contains(&name.as_str());
        left_out.extend(permitted.env.extract_if(.., unlisted).map(|(name, _)| name));
    }
    permitted
        .extra_args
        .extend_from_slice(&invocation.extra_args);
    let overrules =
        |argument: &Argument| !argument.is_harmless && overruling(kind).contains(&argument.name);
    if enforced && let Some(argument) = arguments(kind, &permitted.extra_args).find(overrules) {
        return Err(AgentError::Invalid(format!(
            "{} would let {kind} write in a read-only turn; leave out one or the other",
            argument.name
        )));
    }
    Ok(Permitted {
        spec: permitted,
        left_out,
    })
}
