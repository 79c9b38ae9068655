//! Output that is no event: what can be stripped from a line, and what to say about the rest.

use memchr::memmem::find;
use ompkit_protocol::text::after_bom;

use super::findings::{count, quote};
use super::outcome::{AgentOutput, WarningKind};
use crate::config::AgentKind;

/// How much of the first line of noise is kept to show and to recognise.
const SAMPLE_BYTES: usize = 512;

/// The line without the white space, byte order marks and terminal escapes before it.
pub(super) fn strip_escapes(mut line: &[u8]) -> &[u8] {
    loop {
        line = match line {
            [0x1b, rest @ ..] => after_escape(rest),
            [1..=b' ', rest @ ..] => rest,
            _ if let Some(rest) = after_bom(line) => rest,
            _ => return line,
        };
    }
}

/// Text without its colours, which opencode 1.19.5 prints even into a pipe.
pub(super) fn plain(text: &str) -> String {
    let mut pieces = text.as_bytes().split(|&byte| byte == 0x1b);
    let pieces = pieces.next().into_iter().chain(pieces.map(after_escape));
    pieces.map(String::from_utf8_lossy).collect()
}

/// What follows the terminal escape that `rest` is the remainder of, after its ESC.
fn after_escape(rest: &[u8]) -> &[u8] {
    let from = |start: usize, ends: fn(&u8) -> bool| {
        let end = rest[start..].iter().position(ends);
        end.map_or(&[][..], |end| &rest[start + end..])
    };
    let last = match rest {
        [b'[', ..] => from(1, |byte| *byte >= b'@'),
        // A string, such as a window title, runs to BEL or to the ESC of `ESC \`.
        [b']' | b'P' | b'_' | b'^', ..] => match from(1, |byte| matches!(byte, 0x07 | 0x1b)) {
            next @ [0x1b, ..] => return next,
            bell => bell,
        },
        _ => from(0, |byte| *byte >= b'0'),
    };
    last.get(1..).unwrap_or_default()
}

#[derive(Debug, Default)]
pub(super) struct Noise {
    lines: u64,
    first: Option<Sample>,
    /// What is around the event on the first line that has one inside it, and what to do about that.
    wrapping: Option<String>,
}

#[derive(Debug)]
struct Sample {
    line: u64,
    text: String,
    /// Why it is not JSON, if it began as an object.
    error: Option<String>,
}

impl Noise {
    pub(super) fn add(&mut self, line: u64, bytes: &[u8], error: Option<serde_json::Error>) {
        self.lines += 1;
        if self.wrapping.is_none() {
            self.wrapping = wrapping(line, bytes);
        }
        self.first.get_or_insert_with(|| Sample {
            line,
            text: String::from_utf8_lossy(&bytes[..bytes.len().min(SAMPLE_BYTES)])
                .trim_end()
                .to_owned(),
            error: error.map(|error| error.to_string()),
        });
    }

    pub(super) fn report(&self, kind: AgentKind, any_event: bool, output: &mut AgentOutput) {
        let Some(first) = &self.first else { return };
        let error = first.error.as_deref();
        let sample = if error.is_some_and(|error| error.starts_with("recursion limit")) {
            format!("line {} is nested past the limit of 128 levels", first.line)
        } else {
            format!("line {} is {}", first.line, quote(&first.text))
        };
        if any_event {
            let lines = count(self.lines, "line");
            let wrapping = self
                .wrapping
                .as_ref()
                .map_or(String::new(), |how| format!("; {how}"));
            output.warn(
                WarningKind::Noise,
                format!("passed over {lines} of other output; {sample}{wrapping}"),
            );
        } else {
            let cause = cause(kind, &first.text, error, self.wrapping.as_deref());
            let message = format!("no line is an event from {kind}: {cause}; {sample}");
            output.warn(WarningKind::NotAStream, message);
        }
    }
}

/// Recognises an event in a log: behind a time or a job's name, or as a string in the log's own JSON.
fn wrapping(line: u64, bytes: &[u8]) -> Option<String> {
    let has_key = |json: &[u8], quote: &str| {
        let keys = ["type", "session_id", "conversation_id"];
        keys.iter()
            .any(|key| find(json, format!("{quote}{key}{quote}:").as_bytes()).is_some())
    };
    let start = find(bytes, b"{\"")?;
    let json = &bytes[start..bytes.len().min(start + 8 * SAMPLE_BYTES)];
    let prefix = String::from_utf8_lossy(&bytes[..start.min(SAMPLE_BYTES)]);
    if !["", "["].contains(&&*prefix) && has_key(json, "\"") {
        let prefix = quote(&prefix);
        Some(format!(
            "the event on line {line} has the prefix {prefix}, as in a log; \
             `sed 's/^[^{{]*//'` removes such prefixes"
        ))
    } else if find(json, br#""{\""#).is_some() && has_key(json, "\\\"") {
        Some(format!(
            "the event on line {line} is a string in other JSON, as in a log; `jq -r` takes it out"
        ))
    } else {
        None
    }
}

/// A guess at what the input is instead, from its first line.
fn cause(kind: AgentKind, first: &str, error: Option<&str>, wrapping: Option<&str>) -> String {
    let signs = [
        (r#""type":"session""#, AgentKind::Omp),
        (r#""thread_id""#, AgentKind::Codex),
        (r#""sessionID""#, AgentKind::Opencode),
        (r#""conversation_id""#, AgentKind::Antigravity),
        (r#""session_id""#, AgentKind::Claude),
        (r#""type":"result""#, AgentKind::Claude),
    ];
    let other = signs
        .iter()
        .find(|(sign, other)| *other != kind && first.contains(sign));
    if let Some((_, other)) = other {
        let also = wrapping.map_or(String::new(), |wrapping| format!(", and {wrapping}"));
        format!("it looks like the output of {other}, which is read with `--kind {other}`{also}")
    } else if let Some(wrapping) = wrapping {
        wrapping.into()
    } else if first.contains('\0') {
        "it is binary, compressed or UTF-16 without a byte order mark; save it as UTF-8".into()
    } else if first == "{" || first == "[" || first.starts_with("[{") {
        "it is an array or indented JSON, not one event a line; `jq -c` converts it".into()
    } else if first.contains("}\r{") {
        "its lines end in a carriage return alone; save it with line feeds".into()
    } else if let Some(error) = error {
        format!("it is not valid JSON ({})", error.replace("line 1 ", ""))
    } else if first.starts_with('{') {
        "it is some other JSON".into()
    } else {
        "it is plain text, so the agent was probably not run in its JSON mode".into()
    }
}
