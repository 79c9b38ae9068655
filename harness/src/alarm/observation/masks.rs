//! All that the alarm leaves out, each with the reason why it varies between two runs of one
//! release. Whatever is not named here is compared.
//!
//! Add an entry only for what two runs have shown to vary, and hide as little as will do.

/// What is left out of a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hide {
    /// Its value. Its presence and type are compared.
    Value,
    /// Its value, unless that is 0.
    ValueButZero,
    /// The field itself.
    Field,
    /// Its value, but not which other ids it equals.
    Id,
}

pub(crate) struct FieldMask {
    /// A `*` in front stands for any beginning.
    pub(crate) names: &'static [&'static str],
    /// How the path of the object that holds it ends, such as `snapshot.usage`. Empty for anywhere.
    pub(crate) within: &'static [&'static str],
    pub(crate) hide: Hide,
    #[cfg_attr(not(test), expect(dead_code, reason = "a test puts it in the manual"))]
    pub(crate) why: &'static str,
}

impl FieldMask {
    pub(crate) fn names(&self, field: &str) -> bool {
        let fits = |name: &&str| {
            name.strip_prefix('*')
                .map_or(*name == field, |end| field.ends_with(end))
        };
        self.names.iter().any(fits)
    }
}

/// In a path, the copy of an assistant's message in its `message_start` and each `message_update`.
pub(crate) const SNAPSHOT: &str = "snapshot";

const fn mask(
    names: &'static [&'static str],
    within: &'static [&'static str],
    hide: Hide,
    why: &'static str,
) -> FieldMask {
    FieldMask {
        names,
        within,
        hide,
        why,
    }
}

const UNFINISHED: &str =
    "a message that is still streaming is copied as it is written, which may be later";

const PROCESS_ID: &str = "the system numbers a service's process";

const RESULT_SIZE: &str = "it measures tools' results, which tell how long each took";

/// The first entry that fits a field is the one that counts.
pub(crate) const FIELDS: &[FieldMask] = &[
    mask(
        &["content", "stopReason", "usage"],
        &[SNAPSHOT],
        Hide::Value,
        UNFINISHED,
    ),
    mask(
        &[
            "responseId",
            "duration",
            "ttft",
            "completedAt",
            "errorMessage",
            "errorId",
            "errorStatus",
            "stopDetails",
            "providerPayload",
        ],
        &[SNAPSHOT],
        Hide::Field,
        UNFINISHED,
    ),
    mask(
        &["partialArgs", "streamIndex"],
        &[],
        Hide::Field,
        "omp deletes these from a call as it ends, before or after a copy is taken",
    ),
    mask(
        &[
            "timestamp",
            "completedAt",
            "updatedAt",
            "startedAt",
            "recordedAt",
            "recoveredAt",
            "generatedAt",
            "prunedAt",
            "lastUpdate",
            "endMs",
        ],
        &[],
        Hide::Value,
        "the time of day",
    ),
    mask(
        &[
            "duration",
            "ttft",
            "durationMs",
            "totalDurationMs",
            "wallTimeMs",
        ],
        &[],
        Hide::Value,
        "how long something took",
    ),
    mask(
        &["tokensPerSecond"],
        &[],
        Hide::Field,
        "it is null until a reply has taken long enough to measure",
    ),
    mask(
        &["historyRewriteTokensRemoved"],
        &[],
        Hide::Field,
        RESULT_SIZE,
    ),
    mask(
        &["delayMs"],
        &[],
        Hide::Value,
        "a retry's delay has random jitter",
    ),
    mask(
        &["id", "*Id"],
        &[],
        Hide::Id,
        "an id in hexadecimal is random",
    ),
    mask(
        &["baseUrl"],
        &[],
        Hide::Value,
        "the model listens on a free port",
    ),
    mask(
        &["recentOutput"],
        &["subagents.progress"],
        Hide::Value,
        "a running child's output is copied on a timer",
    ),
    mask(&["pid"], &["details.service"], Hide::Value, PROCESS_ID),
    mask(&["nextCursor"], &[], Hide::Value, "it encodes ids"),
    mask(
        &[
            "systemPrompt",
            "nonMessageTokens",
            "tokensAfter",
            "nextByte",
        ],
        &[],
        Hide::Value,
        "the system prompt names the machine, the folder and the date",
    ),
    mask(
        &["fromByte"],
        &[],
        Hide::ValueButZero,
        "it is an earlier `nextByte`",
    ),
    mask(
        &["tokens", "percent"],
        &["contextUsage"],
        Hide::Value,
        "it counts the system prompt",
    ),
    mask(
        &["used"],
        &["params.update"],
        Hide::Value,
        "after a failed reply it counts the system prompt",
    ),
    mask(
        &["size"],
        &["sessions._meta"],
        Hide::Value,
        "a transcript holds paths and durations",
    ),
];

pub(crate) struct TextMask {
    pub(crate) pattern: &'static str,
    /// What takes its place. With a `#` at the end it is an id, and is given a number.
    pub(crate) mark: &'static str,
    #[cfg_attr(not(test), expect(dead_code, reason = "a test puts it in the manual"))]
    pub(crate) why: &'static str,
}

const fn text(pattern: &'static str, mark: &'static str, why: &'static str) -> TextMask {
    TextMask { pattern, mark, why }
}

/// Applied inside every string, after the sandbox's own path has become `«sandbox»`.
pub(crate) const TEXTS: &[TextMask] = &[
    text(
        r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}",
        "uuid7 #",
        "a session's id is random",
    ),
    text(
        r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
        "uuid #",
        "it is random",
    ),
    text(r"omp-task-[0-9a-f]{16}", "task folder", "it is random"),
    text(
        r"(?-u:\b)(?:call|toolu|fc)_[0-9]+(?:_[0-9]+)*",
        "call #",
        "the model numbers its requests, and omp makes some beside the turn's own",
    ),
    text(
        r"(?-u:\b)(?:chatcmpl|msg|resp|rs)[-_][0-9]+(?:_[0-9]+)*",
        "message #",
        "it is numbered likewise",
    ),
    text(
        r"request-[0-9]+",
        "request #",
        "checks that share a process number their commands together",
    ),
    text(
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{3}Z",
        "iso time",
        "the time of day",
    ),
    text(
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}-[0-9]{2}-[0-9]{2}-[0-9]{3}Z",
        "file time",
        "the time of day",
    ),
    text(r"(?-u:\b)1[0-9]{12}(?-u:\b)", "ms", "the time of day"),
    text(
        r#"Wall time: [0-9.]+ seconds|duration="[0-9.a-z ]+""#,
        "time taken",
        "how long a tool took",
    ),
    text(r"ready pid=[0-9]+", "ready pid", PROCESS_ID),
    text(r"shaken ~[0-9]+", "shaken size", RESULT_SIZE),
    text(
        r"custom-session-files/[0-9a-f]+",
        "note of a session's path",
        "it is named by a hash of that path",
    ),
    text(
        r"http-400-requests/[0-9a-z-]+\.json",
        "log of the request",
        "its name is random",
    ),
    text(r"Today: [0-9]{4}-[0-9]{2}-[0-9]{2}", "today", "the date"),
    text(
        r"(?:- (?:OS|Distro|Kernel|Arch|CPU|GPU|Terminal): [^\n]*\n)+",
        "machine",
        "the system prompt describes it",
    ),
    text(r"127\.0\.0\.1:[0-9]+", "model", "it has a free port"),
];

/// How much of the frames of one type is compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keep {
    /// All of them and their own order, but not their place among other frames.
    Order,
    /// The last of them.
    Last,
    /// All of them in RPC mode. In print mode they are compared only if both runs have them.
    UnlessLost,
    /// As for `Order`, but none of them from a print run that begins no turn.
    BesideATurn,
    /// None of them.
    Nothing,
}

pub(crate) struct FrameMask {
    pub(crate) types: &'static [&'static str],
    pub(crate) keep: Keep,
    #[cfg_attr(not(test), expect(dead_code, reason = "a test puts it in the manual"))]
    pub(crate) why: &'static str,
}

const fn frames(types: &'static [&'static str], keep: Keep, why: &'static str) -> FrameMask {
    FrameMask { types, keep, why }
}

pub(crate) const FRAMES: &[FrameMask] = &[
    frames(
        &["tool_execution_update", "subagent_progress"],
        Keep::Last,
        "they come on a timer; the last of each child, and of each call before its end, is kept",
    ),
    frames(
        &["tool_call_update in_progress", "terminal/output"],
        Keep::Last,
        "in ACP these come on a timer too",
    ),
    frames(
        &["tool_stream_update"],
        Keep::Nothing,
        "the previews of an `edit` race with the edit, and any of them may be dropped",
    ),
    frames(
        &["subagent_lifecycle", "subagent_event"],
        Keep::Order,
        "a child runs beside its parent",
    ),
    frames(
        &["extension_ui_request", "available_commands_update"],
        Keep::Order,
        "extensions run beside the agent",
    ),
    frames(
        &["host_tool_call", "host_uri_request"],
        Keep::Order,
        "a tool sends these while its start is still being announced",
    ),
    frames(
        &["prompt_result aborted"],
        Keep::Order,
        "after `abort_and_prompt` it races with the start of the next run",
    ),
    frames(
        &["advisor_cost_changed"],
        Keep::BesideATurn,
        "it follows a read of the disk that nothing waits for",
    ),
    frames(
        &["auto_retry_end"],
        Keep::UnlessLost,
        "a successful one is sent from outside the agent's loop, and can lose the race with print mode's exit",
    ),
];

/// Files that are not compared, by a pattern for their path in the sandbox.
pub(crate) const FILES: &[(&str, &str)] = &[
    (
        r"^home/\.omp/(logs|run)/",
        "logs and locks are named after the process, and come and go with it",
    ),
    (
        r"^home/\.omp/agent/models\.db",
        "the cache of providers' lists depends on the network",
    ),
    (
        r"^tmp/omp-shell-snapshots|/gpu_cache\.json$",
        "they describe the machine, and are made in the background",
    ),
    (
        r"\.db-(wal|shm|journal)$",
        "SQLite removes these as it closes, if there is time",
    ),
    (
        r"^home/\.(bun|cache)/|^home/\.omp/(natives|launches)",
        "caches depend on how omp was installed, and the count of launches is ours",
    ),
];

/// Lines that are left out of stderr.
pub(crate) const STDERR: (&str, &str) = (
    r"(?m)^(?:Still starting after|  logs: |Reading prompt from piped stdin| *[0-9]+ \| | *\^| +at ).*\n",
    "omp reports a slow start, and a stack trace names where it is installed",
);

/// How the names begin of the checks in which a `message_start` may come after its first updates.
pub(crate) const LATE_STARTS: (&str, &str) = (
    "extensions/",
    "before 18.3 it waits for the extension's hook, and they do not",
);

/// How the names of the cases begin whose requests to the model are not compared.
pub(crate) const UNOBSERVED_REQUESTS: &[(&str, &str)] = &[
    (
        "flags/",
        "flags share their runs, and each looks for its own effect in the requests",
    ),
    ("bridge/", CHILDREN_RACE),
    ("smoke/", CHILDREN_RACE),
    (
        "conversations/subagent-abandoned",
        "omp exits while the subagent asks",
    ),
    (
        "conversations/subagent-pair",
        "a subagent is told of those that have started before it",
    ),
    (
        "details/nested-children",
        "a subagent is told of those that have started before it",
    ),
    (
        "fidelity/subagent-abandoned",
        "omp exits while the subagent asks",
    ),
    (
        "fidelity/subagent-pair",
        "a subagent is told of those that have started before it",
    ),
    (
        "staging/background",
        "the job's result races with the next request",
    ),
    ("process/", "those runs are cut off, or only timed"),
];

const CHILDREN_RACE: &str = "subagents are steered and killed while they ask";

/// What the checks themselves leave unobserved.
#[cfg(test)]
const UNOBSERVED: &[(&str, &str)] = &[
    (
        "The `id` of omp's own requests in ACP",
        "it counts each `terminal/output`",
    ),
    (
        "A request beside the conversation, such as for a title",
        "it races with the exit; the report names it",
    ),
    (
        "Outside ACP, the events after a signal, and what that run has saved or sent",
        "they race with the exit",
    ),
    (
        "The last request of `acp/stdin-closed` before 18.2.3",
        "it races with the cancelling of the prompt",
    ),
    (
        "The transcript of a background child in print mode",
        "it is cut off wherever the exit finds it",
    ),
];

/// The list as a table in Markdown, which the manual holds.
#[cfg(test)]
pub(crate) fn table() -> String {
    let code = |words: &[&str]| format!("`{}`", words.join("`, `"));
    let mut rows = Vec::new();
    for mask in FIELDS {
        let what = match mask.hide {
            Hide::Value => "The value of",
            Hide::ValueButZero => "Any value but 0 of",
            Hide::Field => "The presence of",
            Hide::Id => "The digits of",
        };
        let within = match mask.within {
            [] => String::new(),
            [SNAPSHOT] => " in an unfinished message".into(),
            paths => format!(" in {}", code(paths)),
        };
        rows.push((format!("{what} {}{within}", code(mask.names)), mask.why));
    }
    for mask in TEXTS {
        let mark = mask.mark.trim_end_matches(" #");
        rows.push((
            format!("In any text, what is stored as `«{mark}»`"),
            mask.why,
        ));
    }
    for mask in FRAMES {
        let what = match mask.keep {
            Keep::Order => "The place",
            Keep::Nothing => "The presence",
            Keep::Last => "The place and number",
            Keep::UnlessLost => "The place, and in print mode the presence,",
            Keep::BesideATurn => "The place, and in a print run with no turn the presence,",
        };
        rows.push((format!("{what} of {}", code(mask.types)), mask.why));
    }
    let files = FILES.iter();
    rows.extend(files.map(|(pattern, why)| (format!("Files that match `{pattern}`"), *why)));
    let requests = UNOBSERVED_REQUESTS.iter();
    rows.extend(requests.map(|(start, why)| (format!("The requests of `{start}*`"), *why)));
    let (start, why) = LATE_STARTS;
    rows.push((
        format!("The place of `message_start` among its updates, in `{start}*`"),
        why,
    ));
    rows.push(("Some lines on stderr".into(), STDERR.1));
    rows.extend(UNOBSERVED.iter().map(|&(what, why)| (what.into(), why)));
    let row = |(what, why): &(String, &str)| format!("| {} | {why} |\n", what.replace('|', r"\|"));
    String::from("| Left out | Because |\n|---|---|\n") + &rows.iter().map(row).collect::<String>()
}
