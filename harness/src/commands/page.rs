//! `ompkit show --html`: one page that needs no network or server.
//!
//! The page is a fixed shell and its script. All of the input is in two blocks of JSON with no `<`,
//! and the script puts it into text nodes only.

use std::fmt::Write;

use fake_omp::shared::mask::Masker;
use fake_omp::timeline::{Call, Item, Lane, Mark, Role, Row, Timeline, items, string};
use ompkit_protocol::text::inert;
use serde::Serialize;
use serde_json::{Value, json};

/// Longer frames are cut, so that all of them together stay near this size.
const FRAMES_BYTES: usize = 64 << 20;
const FRAME_BYTES: std::ops::RangeInclusive<usize> = 4 << 10..=1 << 20;

/// Of a row's text, the page has this much. Its frames have more.
const TEXT_BYTES: usize = 256 << 10;

/// `PageRow` in the script.
#[derive(Serialize)]
struct PageRow {
    call: usize,
    lane: Lane,
    label: &'static str,
    parts: Vec<(Role, String)>,
    frames: Vec<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ms: Option<u64>,
    #[serde(skip_serializing_if = "String::is_empty")]
    note: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    marks: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    abandoned: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    diff: Option<String>,
}

/// The page for timelines that were read with their frames, and so are masked.
pub fn html(title: &str, timelines: &[Timeline]) -> String {
    let masker = Masker::default();
    let (mut rows, mut first_frame) = (Vec::new(), 0);
    for (call, timeline) in timelines.iter().enumerate() {
        let origin = timeline.rows.iter().filter_map(|row| row.at_ms).min();
        rows.push(heading(call, timeline, &masker));
        rows.extend(timeline.rows.iter().map(|row| PageRow {
            frames: row.frames.iter().map(|frame| first_frame + frame).collect(),
            ms: row.at_ms.zip(origin).map(|(at, origin)| at - origin),
            ..page_row(call, row)
        }));
        first_frame += timeline.frames.len();
    }
    let data = json!({"title": shown(&masker.command_line(title)), "rows": rows});
    let limit = (FRAMES_BYTES / first_frame.max(1)).clamp(*FRAME_BYTES.start(), *FRAME_BYTES.end());
    let mut frames = String::new();
    for frame in timelines.iter().flat_map(|timeline| &timeline.frames) {
        let text = cut(&frame.text, limit);
        let _ = writeln!(
            frames,
            "{}",
            embedded(&json!([frame.stream, frame.line, text]))
        );
    }
    format!(
        include_str!("page/shell.html"),
        style = include_str!("page/style.css"),
        script = include_str!("page/script.js"),
        data = embedded(&data),
        frames = frames,
    )
}

/// JSON that cannot end the element that holds it.
fn embedded(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c")
}

fn cut(text: &str, limit: usize) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(limit));
    match rest.len() {
        0 => inert(kept).into(),
        more => format!("{}… ({more} more bytes)", inert(kept)),
    }
}

fn shown(text: &str) -> String {
    cut(&text.replace("\r\n", "\n"), TEXT_BYTES)
}

fn marks(marks: &[Mark]) -> Vec<String> {
    let words = |mark: &Mark| shown(&format!("{}: {}", mark.name, mark.text));
    marks.iter().map(words).collect()
}

/// The row that opens a call, with all that concerns the whole of it.
fn heading(call: usize, timeline: &Timeline, masker: &Masker) -> PageRow {
    let name = masker.command_line(&timeline.name);
    let mut parts = vec![(
        Role::Action,
        shown(&format!("{name}: {}", timeline.description())),
    )];
    let command = timeline
        .args
        .as_ref()
        .map(|args| format!("omp {}", args.join(" ")));
    parts.extend(command.map(|it| (Role::Result, shown(&it))));
    PageRow {
        call,
        lane: Lane::Driver,
        label: "input",
        parts,
        frames: Vec::new(),
        agent: None,
        ms: None,
        note: shown(&timeline.totals().join("; ")),
        marks: marks(&timeline.marks),
        abandoned: false,
        args: None,
        diff: None,
    }
}

fn page_row(call: usize, row: &Row) -> PageRow {
    let wording = row.wording();
    let tool = match &row.item {
        Item::Call(call) => Some(call),
        _ => None,
    };
    PageRow {
        call,
        lane: wording.lane,
        label: wording.label,
        parts: wording
            .parts
            .iter()
            .map(|part| (part.role, shown(&part.text.kept)))
            .collect(),
        frames: Vec::new(),
        agent: row.agent.as_deref().map(shown),
        ms: None,
        note: shown(&wording.note),
        marks: marks(&row.marks),
        abandoned: row.is_abandoned,
        args: tool.map(|call| shown(&format!("{:#}", call.args))),
        diff: tool.and_then(|call| diff(call)).map(|diff| shown(&diff)),
    }
}

/// The change that a call made or asked for, with `+`, `-` or a space before each line.
fn diff(call: &Call) -> Option<String> {
    let details = call.outcome.as_ref().map_or(&Value::Null, |it| &it.details);
    let between = |old: &str, new: &str| {
        let mut lines = similar::TextDiff::configure();
        lines.timeout(std::time::Duration::from_secs(1));
        lines
            .diff_lines(old, new)
            .unified_diff()
            .missing_newline_hint(false)
            .to_string()
    };
    let replacement = |edit: &Value| {
        let mut names = [
            ("oldText", "newText"),
            ("old_string", "new_string"),
            ("old_text", "new_text"),
        ]
        .into_iter();
        names.find_map(|(old, new)| Some(between(edit[old].as_str()?, edit[new].as_str()?)))
    };
    let diff = match call.name.as_str() {
        _ if !string(&details["diff"]).is_empty() => string(&details["diff"]).into(),
        "write" => between("", call.args["content"].as_str()?),
        "edit" | "apply_patch" => {
            let edits = [details, &call.args]
                .into_iter()
                .chain(items(&call.args["edits"]));
            let patch = || call.args["input"].as_str().or(call.args["diff"].as_str());
            let replaced: String = edits.filter_map(replacement).collect();
            if replaced.is_empty() {
                patch()?.into()
            } else {
                replaced
            }
        }
        _ => return None,
    };
    Some(diff).filter(|diff: &String| !diff.is_empty())
}
