//! The class that omp gives an HTTP error, by its status and by what its text says.
//!
//! In a phrase, `*` stands for any text. The check `details/error-words` holds these tables to real omp.

use crate::shared::release::{POLICY_403, QUOTA_402, Release, STATUSES_IN_NUMBERS};
use crate::shared::words::listed;

/// omp's `errorId`s, which are sets of flags.
pub(super) const CLASS: u64 = 0x1000;
pub(super) const POLICY: u64 = CLASS | 0x4000;
pub(super) const TRANSIENT: u64 = CLASS | 0x2_0000;
pub(super) const TIMEOUT: u64 = TRANSIENT | 0x4_0000;
pub(super) const QUOTA: u64 = CLASS | 0x8_0000;
pub(super) const OVERFLOW: u64 = CLASS | 0x80_0000;
const AUTH: u64 = CLASS | 0x100_0000;

const OF_OVERFLOW: &str = "context length*exceeded|context window*exceeded|context size*exceeded|\
    context window*overflow|context_length_exceeded|exceeds the context window|maximum context length is|\
    maximum prompt length is|prompt is too long|input is too long for|too many tokens|token limit exceeded";

const OF_QUOTA: &str = "usage limit|quota exceeded|quota reached|insufficient quota|\
    insufficient balance|insufficient credit|out of credits|out of usage|spend limit|spending limit|\
    account*rate limit|rate limit*account";

/// These mean a spent quota only under 402 and 429, and not beside one of [`OF_THROTTLING`].
const HINTS_OF_QUOTA: &str = "quota|exhausted|limit_reached";
const OF_THROTTLING: &str = "rate limit|per minute|too many requests|capacity|overloaded";

const OF_TIMEOUT: &str = "timed out|time out";

const OF_TRANSIENCE: &str = "overloaded|rate limit|too many requests|service unavailable|server error|\
    internal error|network error|connection error|connection refused|fetch failed|socket hang up|\
    retry your request|at capacity|high demand|terminated|timeout";

const TRANSIENT_STATUSES: [&str; 5] = ["429", "500", "502", "503", "504"];

/// omp acts on each of these in a way of its own.
const UNPLAYED: &str = "too large|concurren|malformed function|content_filter|cyber|resource exhausted|\
    exceeds the limit of|reset at|reset after|previous response|invalid schema|structured output|\
    finish_reason|subscription|上限|额度|余额";

/// The `errorId`, or else the part of the error that the fake cannot class.
pub(super) fn of(release: &Release, status: u16, text: &str) -> Result<u64, String> {
    let text = ErrorText::new(text);
    let overflows = text.says(OF_OVERFLOW);
    if status == 413 && !overflows {
        return Err("the status 413".into());
    } else if let Some(phrase) = text.first_of(UNPLAYED).filter(|_| !overflows) {
        return Err(format!("the words `{phrase}`"));
    }
    let names_status = |number: &&str| {
        text.has_word(number) || release.has(STATUSES_IN_NUMBERS) && text.says(number)
    };
    let is_transient = matches!(status, 429 | 500..)
        || text.says(OF_TRANSIENCE)
        || TRANSIENT_STATUSES.iter().any(names_status);
    let auth_words = ["401", "403", "unauthorized", "forbidden", "authentication"];
    let is_auth = auth_words.iter().any(|word| text.has_word(word)) || text.says("invalid api key");
    let is_policy = status == 403 && release.has(POLICY_403) && text.says("permission_error");
    let flags = [
        (OVERFLOW, overflows),
        (QUOTA, is_quota(release, status, &text)),
        (TIMEOUT, text.has_word("timeout") || text.says(OF_TIMEOUT)),
        (TRANSIENT, is_transient),
        (AUTH, is_auth),
        (POLICY, is_policy),
    ];
    let found = flags.into_iter().filter(|&(_, applies)| applies);
    let id = found.map(|(flag, _)| flag).reduce(|all, flag| all | flag);
    Ok(id.unwrap_or(status.into()))
}

fn is_quota(release: &Release, status: u16, text: &ErrorText) -> bool {
    let is_filler = |word: &str| word.len() < 3 || listed("error message status code http", word);
    let says_nothing = text.words().skip(1).all(is_filler);
    let hints = says_nothing || text.says(HINTS_OF_QUOTA) && !text.says(OF_THROTTLING);
    let wants_payment = status == 402 && release.has(QUOTA_402) && text.says("payment*required");
    text.says(OF_QUOTA) || matches!(status, 402 | 429) && hints || wants_payment
}

/// The wait that a text asks for, as in "try again in 20m".
pub(super) fn asked_wait_ms(text: &str) -> Option<u64> {
    let text = text.to_lowercase();
    let openings = [
        "try again in ",
        "please retry in ",
        "reset in ",
        "resets in ",
    ];
    let (_, rest) = openings.iter().find_map(|it| text.split_once(it))?;
    let (number, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let unit = rest
        .trim_start()
        .split(|c: char| !c.is_alphanumeric())
        .next()?;
    let unit_ms = match unit {
        "ms" => 1.0,
        "s" | "sec" => 1e3,
        "m" | "min" | "mins" | "minute" | "minutes" => 60e3,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600e3,
        _ => return None,
    };
    Some((number.parse::<f64>().ok()? * unit_ms).ceil() as u64)
}

/// In lower case.
struct ErrorText {
    plain: String,
    /// With a space for each `_` and `-`, so that a code reads as its phrase does.
    spaced: String,
}

impl ErrorText {
    fn new(text: &str) -> Self {
        let plain = text.to_lowercase();
        let spaced = plain.replace(['_', '-'], " ");
        Self { plain, spaced }
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.plain.split(|c: char| !c.is_alphanumeric() && c != '_')
    }

    fn has_word(&self, wanted: &str) -> bool {
        self.words().any(|word| word == wanted)
    }

    /// `phrases` have `|` between them.
    fn first_of<'a>(&self, phrases: &'a str) -> Option<&'a str> {
        let holds = |text: &str, phrase: &str| {
            let mut parts = phrase.split('*');
            let rest = parts.try_fold(text, |rest, part| Some(rest.split_once(part)?.1));
            rest.is_some()
        };
        let mut phrases = phrases.split('|');
        phrases.find(|phrase| holds(&self.plain, phrase) || holds(&self.spaced, phrase))
    }

    fn says(&self, phrases: &str) -> bool {
        self.first_of(phrases).is_some()
    }
}
