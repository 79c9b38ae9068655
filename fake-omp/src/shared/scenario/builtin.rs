//! The scenarios that ship with the fake. Only the one in use is ever parsed.

use super::{Error, Scenario};

macro_rules! files {
    ($folder:literal: $($name:literal)*) => {
        &[$(($name, include_str!(concat!("../../../scenarios/", $folder, $name, ".toml")))),*]
    };
}

const PRINT: &[(&str, &str)] = files! { "":
    "plain" "tool-loop"
    // The catalogue of field faults.
    "ends-on-tool" "narration" "error-exit-zero" "error-then-retry" "early-agent-end" "length"
    "split-answer" "answer-not-saved" "cut-last-line" "huge-lines" "unicode" "stdout-noise" "decoys"
    "waits-for-stdin" "big-prompt" "lingers" "silent" "pipe-held" "orphans" "killed" "resume-fresh"
    "resume-refused" "resume-elsewhere" "file-mention"
    // Text and thinking.
    "japanese" "thinking" "multi-text" "think-fence" "think-tag-unclosed" "think-tag-in-code"
    "only-thinking" "only-empty" "final-empty" "final-dot" "repetitive"
    // Tools and subagents.
    "text-around-tool" "tool-fails" "tool-calls-no-call" "length-in-tool" "no-auto-approve"
    "always-ask" "approval-policy" "read-only-tools" "async-bash" "todo-reminder" "todo-done"
    "todo-blocked" "stream-rule"
    "subagent-sync" "subagent-pair" "subagent-abandoned" "tools-overlap" "unknown-tool"
    "write-without-edit"
    // Failures and compaction.
    "http-401" "http-401-after-narration" "http-404" "http-429" "http-429-long-retry-after"
    "http-429-quota" "http-500" "http-500-retry-off" "retry-then-tool" "content-filter" "stream-eof"
    "stream-reset" "stream-reset-no-text" "context-overflow" "compaction" "http-402" "retry-then-401"
    "retry-then-reminder" "length-after-tool" "overflow-with-job"
    // Providers' APIs, models and launches.
    "anthropic-tool-loop" "anthropic-401" "anthropic-refusal" "responses-tool-loop" "responses-401"
    "responses-content-filter" "cached-tokens" "fallback" "relaunch" "system-prompt"
    "anthropic-empty-then-403" "fallback-subagents"
    // Signals and resuming.
    "sigterm-tool" "sigint-tool" "sighup-tool" "sigterm-stream" "resume" "resume-continue"
    "resume-unknown" "resume-cwd-deleted" "resume-never-saved" "resume-after-kill" "resume-error"
    "resume-path" "resume-fallback"
    // The command line.
    "stdin-empty" "stdin-and-argv" "slash-command" "text-mode" "text-mode-error" "unknown-flag"
    "unknown-model" "text-mode-escapes"
};

const RPC: &[(&str, &str)] = files! { "rpc/":
    "local-command" "big-frame" "dialog" "late-reply" "idle-parent"
    "unscanned" "kill-undone" "no-transcript" "nested" "export-dropped"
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
        [(Mode::Print, PRINT), (Mode::Rpc, RPC)]
            .into_iter()
            .flat_map(|(mode, files)| {
                files
                    .iter()
                    .map(move |&(name, text)| Self { name, text, mode })
            })
    }

    /// The one of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|builtin| builtin.name == name)
    }

    /// Whether it is in the catalogue of faults known from the field.
    pub fn in_catalogue(self) -> bool {
        self.parse().is_ok_and(|scenario| scenario.driver.is_some())
    }

    /// Parses it.
    pub fn parse(self) -> Result<Scenario, Error> {
        Scenario::parse(self.name, self.text)
    }
}
