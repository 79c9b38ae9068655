//! Reads a provider's failure back out of omp's words for it.

use serde_json::{Value, json};

/// The `error` of a reply, if the text is that of an HTTP error.
pub(super) fn http_error(text: &str, status: Option<u64>) -> Option<Value> {
    // omp rewords the last failure in a session.
    let reworded = text.strip_prefix("Retry budget exhausted");
    let text = reworded
        .and_then(|it| it.split_once(": "))
        .map_or(text, |(_, it)| it);
    let text = text.split("\nraw-http-request=").next().unwrap_or_default();
    let (first_word, rest) = text.split_once(' ').unwrap_or((text, ""));
    let stated = first_word.parse::<u64>().ok();
    let status = status
        .or(stated)
        .filter(|status| (400..600).contains(status))?;
    let text = if stated == Some(status) { rest } else { text };
    let (text, wait_ms) = match text.split_once(" retry-after-ms=") {
        Some((before, after)) => {
            let rest = after.trim_start_matches(|c: char| c.is_ascii_digit());
            let digits = &after[..after.len() - rest.len()];
            (
                format!("{before}{rest}"),
                digits.parse::<u32>().unwrap_or(0),
            )
        }
        None => (text.into(), 0),
    };
    let mut error = json!({"status": status, "message": text});
    let body: Value = serde_json::from_str(&text).unwrap_or_default();
    if let [Some(message), Some(kind)] = ["message", "type"].map(|key| body["error"][key].as_str())
    {
        (error["message"], error["type"]) = (message.into(), kind.into());
    } else if let Some((twice, labels)) = text
        .strip_suffix(')')
        .and_then(|it| it.rsplit_once(" (type="))
        && let Some(message) = twice.get(..twice.len() / 2)
        && twice == format!("{message}\n{message}")
    {
        let (kind, code) = labels.split_once(" param=").unzip();
        (error["message"], error["type"]) = (message.into(), kind.unwrap_or(labels).into());
        if let Some(code) = code {
            error["code"] = code.into();
        }
    }
    if wait_ms > 0 {
        error["retry_after"] = wait_ms.div_ceil(1000).into();
    }
    Some(error)
}

/// What else can make a reply fail.
#[derive(PartialEq)]
pub(super) enum Cause {
    ContentFilter,
    Repetition,
    Reset,
    EarlyEnd,
    Unknown,
}

pub(super) fn cause(text: &str) -> Cause {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    if says(&["content_filter", "Refusal"]) {
        Cause::ContentFilter
    } else if says(&["loop detected"]) {
        Cause::Repetition
    } else if says(&["ECONNRESET", "socket connection"]) {
        Cause::Reset
    } else if says(&["stream closed before", "stream ended before"]) {
        Cause::EarlyEnd
    } else {
        Cause::Unknown
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("401 Bad key", json!({"status": 401, "message": "Bad key"}))]
    #[case("429 Slow retry-after-ms=3600000\nSlow (type=rate param=rpm)",
        json!({"status": 429, "message": "Slow", "type": "rate", "code": "rpm", "retry_after": 3600}))]
    #[case(r#"529 {"type":"error","error":{"type":"overloaded_error","message":"Busy"}}"#,
        json!({"status": 529, "message": "Busy", "type": "overloaded_error"}))]
    #[case("Retry budget exhausted after 1 retry: 500 Oops", json!({"status": 500, "message": "Oops"}))]
    #[case("400 No\nraw-http-request=/home/a/log.json", json!({"status": 400, "message": "No"}))]
    #[case("200 things went wrong", Value::Null)]
    fn an_error_is_read_back(#[case] text: &str, #[case] expected: Value) {
        assert_eq!(http_error(text, None).unwrap_or_default(), expected);
    }
}
