//! Tells the conversation's own requests from those that omp makes beside it.
//!
//! Each release adds some of the latter: probes, classifiers, titles. So none of them is looked for.
//! A request counts as a turn if it has what only an agent's turn has, and can be answered as one.

use std::sync::LazyLock;

use fake_omp::shared::mask::Masker;
use fake_omp::shared::release::is_tool_of_omp;
use fake_omp::shared::request::Purpose;
use regex::Regex;

use super::conversation::{Conversation, ThreadItem};
use crate::host::driver::Driver;

/// A request that allows no more tokens than this wants no answer: it warms a cache, or probes.
const MAX_TOKENS_OF_A_PROBE: u64 = 32;

/// How much of a request names it in a report, in characters.
const NAMING_CHARS: usize = 80;

/// `had_tools` says that a thread which opens as this one does has been sent with tools.
pub(super) fn of(asked: &Conversation, driver: &Driver, had_tools: bool) -> Purpose {
    let said = asked.latest_user_text().trim();
    let prompts = || driver.prompts.iter().map(|prompt| prompt.trim());
    // omp joins the prompt on stdin to the first in its arguments.
    let is_drivers = prompts().any(|prompt| !prompt.is_empty() && said.ends_with(prompt));
    let is_agents = asked.tools.iter().any(|tool| is_tool_of_omp(&tool.name))
        || has_day_and_folder(asked)
        || (prompts().any(|it| it == said) && !asked.tools.is_empty() && !asked.forces_a_tool);
    let wants_an_answer =
        !asked.is_unstreamed && asked.max_tokens.is_none_or(|it| it > MAX_TOKENS_OF_A_PROBE);
    if asked.tools.is_empty() && asked.prompt().starts_with("<conversation>") {
        Purpose::Summary
    } else if !is_agents && asked.system.contains("<title>") {
        Purpose::Title
    } else if !is_agents || !wants_an_answer || (!is_drivers && is_fork(asked)) {
        Purpose::Other
    } else if asked.forbids_tools {
        Purpose::Summary
    } else if had_tools && asked.tools.is_empty() && !is_drivers {
        Purpose::Other
    } else {
        Purpose::Turn
    }
}

/// omp opens an agent's thread with these, whatever its tools and its system prompt (17.3.5 to 18.3.4).
fn has_day_and_folder(asked: &Conversation) -> bool {
    matches!(asked.entries.first(), Some(ThreadItem::User(text)) if text.starts_with("<system-reminder>"))
}

/// A fork repeats the whole thread with its tools, so only the words that omp adds can give it away.
fn is_fork(asked: &Conversation) -> bool {
    static ASKS_FOR_TITLE: LazyLock<Regex> = LazyLock::new(|| {
        let subject = "(?:session|conversation|chat)";
        let pattern = format!(r"(?i-u)<title>|{subject}[ -~]* title|title[ -~]* {subject}");
        Regex::new(&pattern).expect("it is a pattern")
    });
    // A mentioned file or a job's result begins with a tag, and a skill is long.
    let said = asked.latest_user_text();
    let is_instruction = !said.starts_with('<') && said.len() < 2_000 && asked.entries.len() > 1;
    let is_notice = |entry: &ThreadItem| {
        matches!(entry, ThreadItem::User(text)
            if text.starts_with("<system-reminder>") && text.contains("side-channel turn"))
    };
    asked.entries.iter().any(is_notice) || (is_instruction && ASKS_FOR_TITLE.is_match(said))
}

/// The words by which a person can tell a side request: its own instructions, or else its question.
pub(super) fn name(asked: &Conversation) -> String {
    let has_own_instructions = !asked.system.trim().is_empty() && !has_day_and_folder(asked);
    let text = if has_own_instructions {
        &asked.system
    } else {
        asked.latest_user_text()
    };
    let first_line = text.trim().lines().next().unwrap_or_default();
    Masker::default().start(first_line, NAMING_CHARS).0
}
