//! Finds the tool text in a frame: what tools were given, and what they read, ran and printed.
//!
//! It is the user's private code and data, and no rule finds every secret in it. So an object that
//! belongs to a tool is taken whole, and what stays readable in it is listed.

use std::ops::Range;

use memchr::memmem;
use ompkit_protocol::aborts::NOTICES;

use super::prose::{self, among};
use super::scrub::ScrubbedFrame;
use super::strings::Located;

/// An object is a tool's if this field of it begins with one of these words.
const TAGS: [(&str, &[&str]); 4] = [
    // omp's own messages quote files, the output of jobs, and the arguments of `todo`.
    (
        "role",
        &[
            "tool",
            "bash",
            "python",
            "file",
            "custom",
            "hook",
            "developer",
        ],
    ),
    (
        "type",
        &[
            "toolCall",
            "tool_",
            "host_tool_",
            "host_uri_",
            "function_call",
            "bash",
            "custom",
            "resource",
            "subagent_progress",
            "subagent_lifecycle",
        ],
    ),
    // In a history, omp 18.3.4 joins a prompt and its embedded files with nothing to tell them apart.
    (
        "sessionUpdate",
        &["tool_call", "plan", "user_message_chunk"],
    ),
    ("method", &["fs/", "terminal/"]),
];

/// All below one of these keys is a tool's, or is copied from one or from the project's files.
const HOLDERS: &[&str] = &[
    "args",
    "arguments",
    "details",
    "toolCall",
    "progress",
    "subagents",
    "todos",
    "todoPhases",
    "systemPrompt",
    "preserveData",
];

/// Beside what `prose` takes for structure, drivers steer by the values of these.
const LABELS: &[&str] = &[
    "agent",
    "agentSource",
    "contentType",
    "currentTool",
    "jobId",
    "modelOverride",
    "operation",
    "parentId",
    "resolvedModel",
    "resolvedModelIdentity",
    "sessionFile",
    "severity",
    "state",
    "targetId",
    "tool",
];

/// The parts of `details` in which omp tells of subagents, jobs, todos and advice.
const BOOKKEEPING: &[&str] = &["results", "progress", "async", "jobs", "phases", "notes"];

/// How the dialog begins that asks whether a call may run. Its later lines are the arguments.
const APPROVAL: &[u8] = b"Allow tool: ";

const MAX_FIELD_NAME_BYTES: usize = 32;

/// What one string of a frame is.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum StringKind {
    /// A prompt, an answer, or a word of omp's.
    Other,
    /// Tool text.
    Text,
    /// Only the bytes at this place in the line are tool text.
    Quoted(Range<usize>),
    /// A call's arguments, as the JSON text that the model wrote.
    Arguments,
    /// The next piece of that text.
    ArgumentsDelta,
}

/// The kind of each of the frame's strings.
pub(super) fn kinds(frame: &ScrubbedFrame) -> Vec<StringKind> {
    let names_a_frame = |it: &Located| matches!(it.path[..], [b"type" | b"jsonrpc"]);
    // In text mode an answer may be JSON too.
    if !frame.strings.iter().any(names_a_frame) {
        return vec![StringKind::Other; frame.strings.len()];
    }
    let mut of_tools = Objects::tagged(frame, |string, text| {
        let begins_so = |words: &[&str]| words.iter().any(|it| text.starts_with(it.as_bytes()));
        let is_bash_response = string.path == [b"command"] && text == b"bash";
        is_bash_response
            || TAGS
                .iter()
                .any(|(key, words)| string.key() == key.as_bytes() && begins_so(words))
    });
    let mut of_user = Objects::tagged(frame, |string, text| {
        string.key() == b"role" && text == b"user"
    });
    let kind = |string: &Located| {
        let text = frame.raw(string);
        let start = string.place.start;
        let only = |part: Range<usize>| StringKind::Quoted(start + part.start..start + part.end);
        if string.key() == b"delta" && frame.is(&["toolcall_delta"]) {
            StringKind::ArgumentsDelta
        } else if !of_tools.hold(string) && !is_held(string) {
            let quoted = approved_arguments(string, text)
                .or_else(|| of_user.hold(string).then(|| attached_files(text))?);
            quoted.map_or(StringKind::Other, only)
        } else if stays(frame, string) {
            StringKind::Other
        } else if among(&["partialArgs", "arguments"], string.key()) {
            StringKind::Arguments
        } else {
            beside_abort_notice(text).map_or(StringKind::Text, only)
        }
    };
    frame.strings.iter().map(kind).collect()
}

/// The objects of a frame that have some tag. It is asked about the strings in their order.
struct Objects {
    /// Those that begin later, the next one last.
    ahead: Vec<Range<usize>>,
    /// How far those reach that have begun.
    end: usize,
}

impl Objects {
    fn tagged(frame: &ScrubbedFrame, is_tag: impl Fn(&Located, &[u8]) -> bool) -> Self {
        let values = frame.strings.iter().filter(|string| !string.is_key);
        let tags = values.filter(|string| is_tag(string, frame.raw(string)));
        let mut ahead: Vec<_> = tags.map(|tag| tag.object.clone()).collect();
        ahead.sort_by_key(|object| std::cmp::Reverse(object.start));
        Self { ahead, end: 0 }
    }

    fn hold(&mut self, string: &Located) -> bool {
        let at = string.place.start;
        while let Some(object) = self.ahead.pop_if(|object| object.start <= at) {
            self.end = self.end.max(object.end);
        }
        at < self.end
    }
}

/// Whether the keys that lead to it make it a tool's.
fn is_held(string: &Located) -> bool {
    match &string.path[..] {
        // An ACP client's answers to `fs/read_text_file` and `terminal/output`.
        [b"result", b"content" | b"output"] => !string.is_key,
        // The `details` of a JSON-RPC error are omp's words.
        [b"error", ..] => false,
        path => path.iter().any(|key| among(HOLDERS, key)),
    }
}

/// Whether a string in a tool's object is structure.
fn stays(frame: &ScrubbedFrame, string: &Located) -> bool {
    let (key, text) = (string.key(), frame.raw(string));
    if string.is_key {
        let in_name = |byte: &u8| byte.is_ascii_alphabetic() || *byte == b'_';
        let is_name = text.len() <= MAX_FIELD_NAME_BYTES && text.iter().all(in_name);
        return is_name || prose::is_structure(string, text);
    }
    if key == b"command" {
        return string.path.len() == 1 && frame.is(&["response"]);
    }
    let Some(opaque) = prose::opaque_from(string) else {
        return prose::is_structure(string, text)
            || among(LABELS, key)
            || key.ends_with(b"Signature");
    };
    let is_omps = match &string.path[opaque..] {
        [b"details", b"terminalId"] => true,
        [b"details", part, _] | [b"details", part @ b"phases", b"tasks", _] => {
            among(BOOKKEEPING, part)
                && (among(LABELS, key) || among(&["id", "type", "status"], key))
        }
        _ => false,
    };
    is_omps && prose::is_word(text)
}

/// The notice stays, so that a recording of a run that was cut short still reads as one.
fn beside_abort_notice(text: &[u8]) -> Option<Range<usize>> {
    let line = text.strip_suffix(br"\n").unwrap_or(text);
    NOTICES.iter().map(|it| it.as_bytes()).find_map(|notice| {
        let after = text.starts_with(notice).then_some(notice.len()..text.len());
        after.or_else(|| Some(0..line.strip_suffix(notice)?.len()))
    })
}

fn approved_arguments(string: &Located, text: &[u8]) -> Option<Range<usize>> {
    let is_dialog = among(&["title", "message"], string.key()) && text.starts_with(APPROVAL);
    is_dialog.then(|| Some(memmem::find(text, br"\n")?..text.len()))?
}

/// omp puts the file that an argument `@FILE` names into the prompt, between these tags.
fn attached_files(text: &[u8]) -> Option<Range<usize>> {
    let opening = memmem::find(text, br#"<file name=\""#)?;
    let start = opening + memmem::find(&text[opening..], br#"\">"#)? + br#"\">"#.len();
    let length = memmem::rfind(&text[start..], b"</file>");
    Some(start..length.map_or(text.len(), |length| start + length))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::shared::mask::{KnownValues, Scope, Scrubber};
    use rstest::rstest;

    /// `ours` is private and must go. All else must stay.
    #[rstest]
    #[case::call(r#"{"type":"message_end","message":{"role":"assistant","content":[{"type":"text","text":"Look."},{"type":"toolCall","id":"c1","name":"bash","arguments":{"id":"ours","env":{"Name":"ours"},"n":3},"partialArgs":"{\"id\":\"ours\"}","intent":"ours"},{"type":"text","text":"Done."}]}}"#)]
    #[case::result(r#"{"type":"agent_end","messages":[{"role":"toolResult","toolName":"read","content":[{"type":"text","text":"ours\r\n\u001b\u0000\ud83d"},{"type":"image","data":"ours"}],"details":{"id":"ours"}},{"role":"user","content":"Go on."}]}"#)]
    #[case::aborted(r#"{"type":"tool_execution_end","result":["ours\n[Command cancelled]\n","Command aborted\nours"]}"#)]
    #[case::tag_comes_last(
        r#"{"id":"1","result":{"content":[{"text":"ours"}]},"type":"host_tool_result"}"#
    )]
    #[case::subagents(r#"{"type":"tool_execution_end","result":{"details":{"results":[{"id":"Alpha","resolvedModel":"mock/m1","output":"ours","structuredOutput":{"id":"ours"}}]}}}"#)]
    #[case::progress(r#"{"type":"subagent_progress","payload":{"agent":"task","assignment":"ours","progress":{"id":"Alpha","currentTool":"bash","recentOutput":["ours"]}}}"#)]
    #[case::job(r#"{"type":"message_end","message":{"role":"custom","customType":"async-result","content":"ours"}}"#)]
    #[case::mention(
        r#"{"type":"message_end","message":{"role":"fileMention","files":[{"path":"ours","content":"ours"}]}}"#
    )]
    #[case::attached(
        r#"{"type":"message_end","message":{"role":"user","content":"<file name=\"/a\">\nours\n</file>\nReview it."}}"#
    )]
    #[case::file_in_an_answer(
        r#"{"type":"message_end","message":{"role":"assistant","content":"<file name=\"a\">new</file>"}}"#
    )]
    #[case::bash(r#"{"id":"1","type":"bash","command":"ours"}"#)]
    #[case::bash_response(r#"{"type":"response","command":"bash","data":{"output":"ours"}}"#)]
    #[case::other_response(r#"{"type":"response","command":"get_state","data":{"sessionName":"Mine","systemPrompt":["ours"]}}"#)]
    #[case::approval(
        r#"{"type":"extension_ui_request","title":"Allow tool: bash\nours","options":["Approve"]}"#
    )]
    #[case::host_uri(
        r#"{"type":"host_uri_request","operation":"write","url":"ours","content":"ours"}"#
    )]
    #[case::acp_call(r#"{"jsonrpc":"2.0","params":{"update":{"sessionUpdate":"tool_call","title":"ours","kind":"edit","content":[{"type":"diff","oldText":"ours"}]}}}"#)]
    #[case::acp_permission(r#"{"jsonrpc":"2.0","method":"session/request_permission","params":{"toolCall":{"title":"ours"},"options":[{"name":"Allow once"}]}}"#)]
    #[case::acp_terminal(r#"{"jsonrpc":"2.0","method":"terminal/create","params":{"sessionId":"s","command":"ours","args":["ours"]}}"#)]
    #[case::acp_file(r#"{"jsonrpc":"2.0","id":1,"result":{"content":"ours"}}"#)]
    #[case::acp_resource(r#"{"jsonrpc":"2.0","params":{"prompt":[{"type":"text","text":"See"},{"type":"resource","resource":{"text":"ours"}}]}}"#)]
    #[case::acp_history(r#"{"jsonrpc":"2.0","params":{"update":{"sessionUpdate":"user_message_chunk","content":{"type":"text","text":"ours"}}}}"#)]
    #[case::an_answer_in_json(r#"{"verdict":"reject","details":"It leaks."}"#)]
    #[case::acp_error(r#"{"jsonrpc":"2.0","id":1,"error":{"data":{"details":"No such session"}}}"#)]
    #[case::cut(r#"{"type":"tool_execution_end","result":{"content":[{"text":"ours"#)]
    #[case::behind_noise(
        r#"noise { a: 1 } {"type":"tool_execution_start","args":{"a":"ours"}} more"#
    )]
    #[case::torn(
        "{\"type\":\"tool_execution_end\",\"result\":\"ours\nours\n{\"type\":\"turn_end\"}\nnoise"
    )]
    fn tool_text_is_masked_and_all_else_is_kept(#[case] stream: &str) {
        let mut scrubber = Scrubber::new(Arc::new(KnownValues::new([])), true, Scope::Tools);
        let saved = String::from_utf8(scrubber.whole(stream.as_bytes())).unwrap();
        assert_eq!(saved, stream.replace("ours", "xxxx"));
    }
}
