//! How the releases of omp differ. This is the only file that knows one from another.
//!
//! Each difference is a `Span` of releases, and the code that depends on it asks
//! `Release::has`. A span holds for every later release until it is given an end.

use std::fmt;

use crate::shared::catalogue::TOOLS;
use crate::shared::words::listed;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version(u32, u32, u32);

const V17_3_5: Version = Version(17, 3, 5);
const V18_1_20: Version = Version(18, 1, 20);
const V18_2_3: Version = Version(18, 2, 3);
const V18_3_4: Version = Version(18, 3, 4);

/// The releases that the fake was compared with, newest first.
const PROFILES: &[Version] = &[V18_3_4, V18_2_3, V18_1_20, V17_3_5];

/// The first profile that has something, and the first later one that lacks it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Span {
    since: Version,
    until: Version,
}

const ALWAYS: Span = Span {
    since: Version(0, 0, 0),
    until: Version(u32::MAX, 0, 0),
};

const fn since(since: Version) -> Span {
    Span { since, ..ALWAYS }
}

const fn until(until: Version) -> Span {
    Span { until, ..ALWAYS }
}

// Events and messages.

/// `advisor_cost_changed` comes before the first run, unless under `--no-session`.
pub(crate) const ADVISOR_EVENT: Span = since(V18_1_20);
/// An assistant's `message_end` has `completedAt`.
pub(crate) const COMPLETED_AT: Span = since(V18_1_20);
/// A reply that is only tool calls has `ttft`.
pub(crate) const TTFT_FOR_CALLS: Span = since(V18_2_3);
/// A tool call keeps `partialArgs` and `streamIndex`. On 18.1.20 that depends on timing.
pub(crate) const PARTIAL_ARGS: Span = since(V18_1_20);
/// A call that `length` cuts off has an `intent`.
pub(crate) const INTENT_WHEN_CUT: Span = until(V18_1_20);
/// `bash` repeats its result as a last update, and a cancelled one says `Command aborted`.
pub(crate) const LAST_BASH_UPDATE: Span = since(V18_1_20);
/// `agent_end` has `yielded` and `awaitingAsyncWork`.
pub(crate) const YIELDED: Span = since(V18_3_4);

/// What `write` calls bytes are bytes, and not UTF-16 units.
pub(crate) const COUNTS_WRITTEN_BYTES: Span = since(V18_3_4);
/// A `</think>` with no opening is dropped, and turns a reply's first text into thinking.
pub(crate) const STRAY_THINK_CLOSE: Span = since(V18_1_20);

/// A `skill-prompt` message has the prompt as it was typed.
pub(crate) const SKILL_KEEPS_PROMPT: Span = since(V18_2_3);
/// A project's command is listed with its `argument-hint`.
pub(crate) const COMMAND_HINTS: Span = since(V18_2_3);
// Tools.

/// `edit` runs in the native addon: it has previews and `op`, shows the new lines, and checks syntax.
pub(crate) const NATIVE_EDIT: Span = since(V18_1_20);
/// `read` takes `:-N` for the last lines.
pub(crate) const TAIL_SELECTOR: Span = since(V18_1_20);
/// `read` adds a hint to the third equal result.
pub(crate) const REPEATED_READ_HINT: Span = since(V18_1_20);
/// The `truncation` of a `read` repeats the text.
pub(crate) const TRUNCATION_HAS_CONTENT: Span = until(V18_2_3);
/// The `meta.truncation` of a `read` has `maxBytes`.
pub(crate) const READ_BUDGET_IN_META: Span = since(V18_3_4);
/// `columnTruncated` has a `unit`.
pub(crate) const COLUMN_UNITS: Span = since(V18_2_3);
/// `grep` asks its addon to keep `folder/*.rs` out of deeper folders. The addon that we ran does not.
pub(crate) const SHALLOW_GREP_PATTERNS: Span = since(V18_3_4);
/// `bash` starts a service if it has a `name`, and takes `env` only then.
pub(crate) const BASH_SERVICES: Span = since(V18_3_4);
/// A `select` dialog has `optionDetails`.
pub(crate) const OPTION_DETAILS: Span = since(V18_1_20);

// Sessions.

/// The session that `new_session` begins has a file at once.
pub(crate) const SAVES_NEW_SESSIONS: Span = since(V18_1_20);
/// `--no-title` and `PI_NO_TITLE` also keep a new list of todos from giving a title.
pub(crate) const NO_TITLE_COVERS_TODOS: Span = since(V18_1_20);
/// A file that holds no session cannot be resumed. Before, omp wrote a new session over it.
pub(crate) const SPARES_OTHER_FILES: Span = since(V18_1_20);
/// `--fork` fails for a path with no file. Before, it began a new session.
pub(crate) const FORK_NEEDS_A_SOURCE: Span = since(V18_2_3);
/// `--resume` and `--continue` fail beside `--no-session`. Before, they began a new session.
pub(crate) const RESUME_NEEDS_A_FILE: Span = since(V18_2_3);
/// `switch_session` to a session of another folder is cancelled. Before, omp went on there.
pub(crate) const KEEPS_TO_ITS_FOLDER: Span = since(V18_1_20);
/// `contextSnapshot` has `compactionEpoch`.
pub(crate) const COMPACTION_EPOCHS: Span = since(V18_1_20);
/// A child's `session` line names its parent's file.
pub(crate) const NAMES_PARENT_SESSION: Span = since(V18_2_3);
/// The entry for the start of a call overtakes that of a message which ends at the same moment.
pub(crate) const EARLY_START_ENTRIES: Span = until(V18_3_4);

// RPC mode.

/// Every prompt gets a `prompt_result`, and `session_settled` and `isSettled` tell when all is done.
pub(crate) const PROMPT_RESULTS: Span = since(V18_3_4);
/// The events of a message carry its `messageId`.
pub(crate) const MESSAGE_IDS: Span = since(V18_3_4);
/// The failure of an unknown command has that command's `id`.
pub(crate) const NAMES_UNKNOWN_COMMANDS: Span = since(V18_3_4);
/// The `agent_end` of an aborted run comes before the response to `abort`.
pub(crate) const ENDS_BEFORE_ABORT_REPLY: Span = since(V18_1_20);
/// The dialog that asks for approval comes after `tool_execution_start`, and not before it.
pub(crate) const ASKS_AFTER_START: Span = since(V18_3_4);
/// A write to a host's URI is counted in bytes, and an empty one has no lines.
pub(crate) const EXACT_URI_SIZES: Span = since(V18_3_4);
/// Compaction keeps at most `keepRecentTokens`, where it kept at least that.
pub(crate) const KEEPS_WITHIN_BUDGET: Span = since(V18_2_3);
/// A model has `identity` and `requiresGlyphTokenization`.
pub(crate) const MODEL_IDENTITY: Span = since(V18_1_20);
/// `omp models --json` gives each model a `kind`.
pub(crate) const MODEL_KINDS: Span = since(V18_3_4);
/// Where two layers of settings have one table, the keys of the upper layer come first.
pub(crate) const UPPER_KEYS_FIRST: Span = since(V18_3_4);

// ACP.

/// `agentInfo` and the login name the program `omp`, not `Oh My Pi`.
pub(crate) const ACP_SHORT_TITLE: Span = since(V18_3_4);
/// A call names the file that it read or wrote only if that exists.
pub(crate) const ACP_CHECKED_LOCATIONS: Span = since(V18_1_20);
/// A prompt to a busy agent fails with a code of its own, -32003.
pub(crate) const ACP_BUSY_CODE: Span = since(V18_1_20);
/// The end of stdin lets open requests finish. Before, it cancels them.
pub(crate) const ACP_DRAINS: Span = since(V18_2_3);
/// The result of a command in the client's terminal still names that terminal, which is released.
pub(crate) const ACP_RESULT_HAS_TERMINAL: Span = until(V18_1_20);

// Failures and what omp does about them.

/// A reply of thinking alone is asked for again.
pub(crate) const RETRIES_THINKING_ONLY: Span = since(V18_1_20);
/// `retry_fallback_succeeded` comes before the answer's first call or its `turn_end`, and not after it.
pub(crate) const EARLY_FALLBACK_REPORT: Span = since(V18_3_4);
/// A reply that a stream rule stops has an `errorId`.
pub(crate) const RULE_ERROR_ID: Span = since(V18_1_20);
/// `retry_fallback_applied` has a `reason`.
pub(crate) const FALLBACK_REASON: Span = since(V18_3_4);
/// A 403 that says `permission_error` is also flagged as a matter of the account's policy.
pub(crate) const POLICY_403: Span = since(V18_3_4);
/// HTTP 402 counts as a spent quota.
pub(crate) const QUOTA_402: Span = since(V18_1_20);
/// An overflow is also flagged as transient if its text has `429` or `500` within a number.
pub(crate) const STATUSES_IN_NUMBERS: Span = until(V18_1_20);
/// A reply that `length` cuts off brings an attempt at compaction.
pub(crate) const COMPACTS_AFTER_LENGTH: Span = until(V18_3_4);
/// Compaction tries `shake` or `handoff`, not `context-full` alone.
pub(crate) const COMPACTION_METHODS: Span = since(V18_1_20);

// The end of print mode.

/// JSON mode exits 1 after a failed turn.
pub(crate) const FAILED_TURN_FAILS: Span = since(V18_1_20);
/// omp exits 1 if the reader has closed stdout.
pub(crate) const CLOSED_STDOUT_FAILS: Span = until(V18_2_3);
/// A signal ends the running message or tool in the stream before omp exits.
pub(crate) const REPORTS_SIGNALS: Span = since(V18_2_3);

// Subagents and extensions.

/// A spawn or a `history://` lookup registers the children that are on disk.
pub(crate) const SCANS_FOR_CHILDREN: Span = since(V18_1_20);
/// A child's child has lifecycle and progress events.
pub(crate) const REPORTS_GRANDCHILDREN: Span = since(V18_1_20);
/// A child's progress and result have `resolvedModelIdentity`, where they had its name as `description`.
pub(crate) const CHILD_MODEL_IDENTITY: Span = since(V18_1_20);
/// The transcript of a child that has a fallback names its model again, under the child's role.
pub(crate) const SAVES_CHILD_ROLE: Span = since(V18_3_4);
/// A child's error begins with its model, in brackets.
pub(crate) const CHILD_ERROR_MODEL: Span = since(V18_1_20);
/// `yield` takes its arguments inside `result`.
pub(crate) const NESTED_YIELD: Span = until(V18_1_20);
/// The notice of a job's result has `details.meta`.
pub(crate) const JOB_RESULT_META: Span = since(V18_2_3);
/// An extension cannot reach a tool under `--no-tools`, as it never could one that `--tools` leaves out.
pub(crate) const HIDES_TOOLS: Span = since(V18_1_20);
/// A context that is built again ends with a note on the state of `eval`.
pub(crate) const RECALLS_EVAL: Span = since(V18_3_4);
/// A stream that ends early after a tool call is tried again.
pub(crate) const RETRIES_CUT_CALLS: Span = since(V18_1_20);

/// Names that come and go with releases.
pub(crate) type Names = &'static [(Span, &'static str)];

/// What the name of a model holds whose `edit` replaces text by default.
pub(crate) const REPLACING_MODELS: Names = &[
    (ALWAYS, "kimi mimo deepseek-v4-flash step-3.7-flash"),
    (since(V18_1_20), "deepseek step-"),
    (since(V18_2_3), "minimax"),
    (since(V18_3_4), "codex-spark glm-5.3-flash"),
];

/// The agent definitions that come with omp, in the order in which it lists them.
pub(crate) const AGENTS: Names = &[
    (ALWAYS, "scout reviewer security-reviewer task sonic"),
    (until(V18_1_20), "designer librarian"),
];

/// The URI schemes that a client may not serve.
pub(crate) const RESERVED_SCHEMES: Names = &[
    (ALWAYS, "security"),
    (
        since(V18_3_4),
        "agent artifact attachment cfg conflict history issue local mcp memory omp pr proc rule \
         skill ssh vault xd",
    ),
];

/// The providers that `login` knows.
pub(crate) const LOGINS: Names = &[
    (
        ALWAYS,
        "abliteration aiand alibaba-coding-plan alibaba-token-plan anthropic baseten cerebras \
         charm-hyper cline-pass cloudflare-ai-gateway commandcode coreweave cursor deepinfra \
         deepseek devin exa firepass fireworks github-copilot gitlab-duo gitlab-duo-agent gmi-cloud \
         google-antigravity google-gemini-cli huggingface kagi kilo kimi-code litellm llama.cpp \
         lm-studio meta minimax-code minimax-code-cn moonshot muse-code nanogpt novita nvidia ollama \
         ollama-cloud openai-codex openai-codex-device opencode-go opencode-zen openrouter parallel \
         perplexity qianfan qwen-portal sakana siliconflow siliconflow-cn synthetic tavily together \
         umans venice vercel-ai-gateway vllm wafer-serverless xai xai-oauth xiaomi \
         xiaomi-token-plan-ams xiaomi-token-plan-cn xiaomi-token-plan-sgp yolo-auto zai \
         zai-coding-plan zenmux zhipu-coding-plan",
    ),
    (
        since(V18_3_4),
        "singularityapi-dev singularityapi-tech stencil stepfun typesafe",
    ),
];

/// The release that the fake plays.
#[derive(Debug, Clone)]
pub struct Release {
    /// What it reports.
    pub(crate) version: String,
    /// What it behaves as: the same, or else the nearest profile below.
    profile: Version,
}

/// The newest profile.
impl Default for Release {
    fn default() -> Self {
        Self::exactly(PROFILES[0])
    }
}

impl Release {
    fn exactly(profile: Version) -> Self {
        let version = profile.to_string();
        Self { version, profile }
    }

    /// `latest`, or a version. The error says what would do.
    pub fn named(name: &str) -> Result<Self, String> {
        let name = name.trim();
        if name == "latest" {
            return Ok(Self::default());
        }
        let version = name.strip_prefix('v').unwrap_or(name);
        let wanted = Version::parse(version);
        match PROFILES.iter().find(|&&profile| Some(profile) <= wanted) {
            Some(&profile) => Ok(Self {
                version: version.into(),
                profile,
            }),
            None => Err(format!(
                "give `latest`, or a version from {} on; the releases modelled are {}",
                PROFILES[PROFILES.len() - 1],
                profiles().collect::<Vec<_>>().join(", ")
            )),
        }
    }

    /// The release that it behaves as.
    pub fn profile(&self) -> String {
        self.profile.to_string()
    }

    /// The profile that stands in for a version that has none.
    pub(crate) fn stand_in(&self) -> Option<String> {
        Some(self.profile()).filter(|profile| *profile != self.version)
    }

    pub(crate) fn has(&self, span: Span) -> bool {
        (span.since..span.until).contains(&self.profile)
    }

    pub(crate) fn knows(&self, names: Names, name: &str) -> bool {
        names
            .iter()
            .any(|&(span, words)| self.has(span) && listed(words, name))
    }

    pub(crate) fn list(&self, names: Names) -> impl Iterator<Item = &'static str> {
        let present = names.iter().filter(|&&(span, _)| self.has(span));
        present.flat_map(|(_, words)| words.split(' '))
    }
}

impl Version {
    /// Three numbers, and perhaps a label such as `-canary.1`.
    fn parse(text: &str) -> Option<Self> {
        let plain = |c: char| c.is_ascii_alphanumeric() || ".-+".contains(c);
        let numbers = text.split(['-', '+']).next()?.split('.');
        let numbers: Vec<_> = numbers.map(|number| number.parse().ok()).collect();
        match numbers[..] {
            [major, minor, patch] if text.chars().all(plain) => Some(Self(major?, minor?, patch?)),
            _ => None,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

/// Whether this version of real omp is within the span of releases whose tools and flags we know.
pub fn is_known(version: &str) -> bool {
    let span = PROFILES[PROFILES.len() - 1]..=PROFILES[0];
    Version::parse(version).is_some_and(|version| span.contains(&version))
}

/// Whether in this version `bash` also runs tools, as commands of their names (19.1, by its changelog).
pub fn has_tool_commands(version: &str) -> bool {
    Version::parse(version).is_none_or(|version| version >= Version(19, 1, 0))
}

/// Whether any release has a tool of this name. `edit` and `grep` each answer to a second one.
pub fn is_tool_of_omp(name: &str) -> bool {
    listed("apply_patch search", name) || TOOLS.rows().any(|entry| entry.name == name)
}

/// The versions that have a profile, newest first.
pub fn profiles() -> impl Iterator<Item = String> {
    PROFILES.iter().map(Version::to_string)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::a_profile("18.1.20", "18.1.20", V18_1_20)]
    #[case::between_two("18.2.2", "18.2.2", V18_1_20)]
    #[case::by_number_not_by_text("18.1.100", "18.1.100", V18_1_20)]
    #[case::later_than_all("19.2.1", "19.2.1", PROFILES[0])]
    #[case::tag_of_a_canary("v18.2.4-canary.1", "18.2.4-canary.1", V18_2_3)]
    fn a_version_behaves_as_the_nearest_profile_below(
        #[case] name: &str,
        #[case] reported: &str,
        #[case] profile: Version,
    ) {
        let release = Release::named(name).unwrap();
        assert_eq!((&*release.version, release.profile), (reported, profile));
    }

    #[rstest]
    fn what_is_no_version_or_too_old_is_refused(
        #[values("17.3.4", "19", "19.2.x", "19.2.1.0", "19.2.1-\x1b", "newest")] name: &str,
    ) {
        assert!(Release::named(name).unwrap_err().contains("17.3.5"));
    }
}
