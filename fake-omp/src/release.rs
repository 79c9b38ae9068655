//! How the releases of omp differ. This is the only file that knows one from another.

/// What one release does where the releases differ.
#[derive(Debug)]
pub(crate) struct Release {
    pub(crate) version: &'static str,
    /// Bundled agent definitions, beside those that every release has.
    pub(crate) more_agents: &'static [&'static str],
    /// A spawn or a `history://` lookup registers the children that are on disk.
    pub(crate) scans_for_children: bool,
    /// A child's child has lifecycle and progress events.
    pub(crate) reports_grandchildren: bool,
    /// An extension cannot reach a tool that `--no-tools` or `--tools` leaves out.
    pub(crate) hides_tools: bool,
    /// `advisor_cost_changed` comes before the first run, unless under `--no-session`.
    pub(crate) advisor_event: bool,
    /// An assistant's `message_end` has `completedAt`.
    pub(crate) completed_at: bool,
    /// A reply that is only tool calls has `ttft`.
    pub(crate) ttft_for_calls: bool,
    /// A tool call keeps `partialArgs` and `streamIndex`. On 18.1.20 that depends on timing.
    pub(crate) partial_args: bool,
    /// `bash` repeats its result as a last update, and a cancelled one says `Command aborted`.
    pub(crate) last_bash_update: bool,
    /// A reply of thinking alone is asked for again.
    pub(crate) retries_thinking_only: bool,
    /// The exit code of JSON mode after a failed turn.
    pub(crate) failed_exit: u8,
    /// The exit code after the reader has closed stdout.
    pub(crate) closed_stdout_exit: u8,
    /// A signal ends the running message or tool in the stream before omp exits.
    pub(crate) reports_signals: bool,
    /// HTTP 402 counts as a spent quota.
    pub(crate) quota_402: bool,
    /// An overflow is also flagged as transient if its text has `429` or `500` within a number.
    pub(crate) statuses_in_numbers: bool,
    /// A call that `length` cuts off has an `intent`.
    pub(crate) intent_when_cut: bool,
    /// Compaction tries `shake` or `handoff`, not `context-full` alone.
    pub(crate) compaction_methods: bool,
    /// How many requests omp makes, with no event, before it reports one transient failure.
    requests_per_attempt: u32,
}

const V18_2_3: Release = Release {
    version: "18.2.3",
    more_agents: &[],
    scans_for_children: true,
    reports_grandchildren: true,
    hides_tools: true,
    advisor_event: true,
    completed_at: true,
    ttft_for_calls: true,
    partial_args: true,
    last_bash_update: true,
    retries_thinking_only: true,
    failed_exit: 1,
    closed_stdout_exit: 0,
    reports_signals: true,
    quota_402: true,
    statuses_in_numbers: false,
    intent_when_cut: false,
    compaction_methods: true,
    requests_per_attempt: 12,
};

const V18_1_20: Release = Release {
    version: "18.1.20",
    ttft_for_calls: false,
    closed_stdout_exit: 1,
    reports_signals: false,
    ..V18_2_3
};

const V17_3_5: Release = Release {
    version: "17.3.5",
    more_agents: &["designer", "librarian"],
    scans_for_children: false,
    reports_grandchildren: false,
    hides_tools: false,
    advisor_event: false,
    completed_at: false,
    partial_args: false,
    last_bash_update: false,
    retries_thinking_only: false,
    failed_exit: 0,
    quota_402: false,
    statuses_in_numbers: true,
    intent_when_cut: true,
    compaction_methods: false,
    requests_per_attempt: 6,
    ..V18_1_20
};

/// Newest first. The first is the default.
pub(crate) static RELEASES: &[Release] = &[V18_2_3, V18_1_20, V17_3_5];

/// How many requests the scripted model must fail for real omp to report one failure. A release
/// with no profile is taken to be like the newest that has its major version.
pub fn requests_per_attempt(version: &str) -> u32 {
    let major = version.split('.').next();
    let same = RELEASES.iter().filter(|it| it.version == version);
    let like = RELEASES
        .iter()
        .filter(|it| it.version.split('.').next() == major);
    let nearest = same.chain(like).next().unwrap_or(&RELEASES[0]);
    nearest.requests_per_attempt
}
