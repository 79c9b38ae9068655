//! How an assistant message ended, in terms that every kind shares.

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum StopReason {
    Stop,
    ToolUse,
    Length,
    /// With the agent's reason, if it gave one.
    Error(Option<String>),
}

/// Parts of the words that providers have for a reply that was cut off, and for one that failed.
const CUT_OFF: &[&str] = &[
    "length",
    "maxtoken",
    "maxoutput",
    "tokenlimit",
    "contextwindow",
    "truncat",
    "incomplete",
];
const FAILED: &[&str] = &[
    "error",
    "fail",
    "abort",
    "cancel",
    "interrupt",
    "timeout",
    "filter",
    "refus",
    "safety",
    "block",
    "malformed",
    "prohibited",
];

impl StopReason {
    /// The likely meaning of a word that the agent is not known to use. Agents pass on their
    /// providers' words, in any case and with any separator. `reason` explains a failure.
    pub(super) fn guess(word: &str, reason: Option<&str>) -> Self {
        let mut letters = word.to_ascii_lowercase();
        letters.retain(|c| c.is_ascii_alphabetic());
        let has = |parts: &[&str]| parts.iter().any(|part| letters.contains(part));
        if has(FAILED) {
            Self::Error(Some(reason.unwrap_or(word).to_owned()))
        } else if has(CUT_OFF) {
            Self::Length
        } else if has(&["tooluse", "toolcall", "functioncall"]) {
            Self::ToolUse
        } else {
            Self::Stop
        }
    }
}
