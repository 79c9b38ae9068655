//! The one reader of what calls have left: their journal, their trace and the ledger beside that.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use ompkit_protocol::json::parse;
use ompkit_protocol::text::decode;
use serde_json::Value;

use crate::shared::argv::CommandLine;
use crate::shared::journal::{JournalLine, REQUEST_START, RequestLine, read_command};
use crate::shared::ledger::Ledger;
use crate::shared::request::ModelRequest;
use crate::shared::trace::{self, Stream};

/// The RPC commands whose `message` goes to the model.
const PROMPTING: [&str; 4] = ["prompt", "steer", "follow_up", "abort_and_prompt"];

/// The id of a `get_state` by which our own client asks whether omp is at rest. It is no part of a
/// conversation, so a call's commands and its stdout are given without it.
pub const PROBE: &str = "at-rest";

/// All that is known of one start of omp.
#[derive(Debug, Default)]
pub struct LoggedCall {
    /// Its process id.
    pub pid: u32,
    /// False while it waits for the end of a prompt on stdin. Its arguments are not known until then.
    pub is_journalled: bool,
    /// Its arguments.
    pub line: CommandLine,
    pub(crate) cwd: PathBuf,
    /// Its variables, with secrets withheld. Empty unless the journal was asked for them.
    pub(crate) env: BTreeMap<String, String>,
    /// Its stdin in print mode.
    pub(crate) stdin: Option<String>,
    /// The lines of its stdin in RPC or ACP mode.
    pub commands: Vec<Value>,
    /// For each request of the main agent to the model, the text of its latest user messages.
    pub asked: Vec<String>,
    /// What it has printed so far.
    pub stdout: String,
    /// The same for stderr.
    pub stderr: String,
    /// How many bytes of stdout the fake had printed when its client closed stdin.
    pub printed_when_stdin_ended: Option<usize>,
    /// The first reason why it was not played.
    pub refusal: Option<String>,
}

/// The calls in the order of the journal, and then those that have left only a trace.
pub fn read(journal: &Path, trace: &Path) -> Vec<LoggedCall> {
    let mut calls = read_given(journal, trace);
    let refusals = Ledger::at(trace).refusals();
    let refusals = refusals.map(|all| all.into_iter().collect::<HashMap<_, _>>());
    for call in &mut calls {
        call.read_output(trace);
        call.refusal = match &refusals {
            Ok(all) => all.get(&call.pid).cloned(),
            Err(torn) => Some(torn.to_string()),
        };
    }
    calls
}

/// The same calls with only what they were given, which is the smaller part by far.
pub(crate) fn read_given(journal: &Path, trace: &Path) -> Vec<LoggedCall> {
    let mut calls = read_journal(journal);
    let mut unjournalled = trace::calls(trace);
    for call in &calls {
        unjournalled.remove(&call.pid);
    }
    calls.extend(unjournalled.into_iter().map(|pid| LoggedCall {
        pid,
        ..LoggedCall::default()
    }));
    for call in &mut calls {
        call.read_replayed_input(trace);
    }
    calls
}

/// The requests to the model in a journal that has them, each with the id of its call.
pub fn read_requests(journal: &Path) -> Vec<(u32, ModelRequest)> {
    let journal = fs::read(journal).unwrap_or_default();
    let lines = journal.split(|&byte| byte == b'\n');
    let lines = lines.filter(|line| line.starts_with(REQUEST_START));
    let requests = lines.flat_map(parse::<RequestLine>);
    requests.map(|line| (line.pid, line.request)).collect()
}

fn read_journal(path: &Path) -> Vec<LoggedCall> {
    let journal = fs::File::open(path).into_iter().map(BufReader::new);
    let lines = journal.flat_map(|it| it.split(b'\n').map_while(Result::ok));
    let mut calls: Vec<LoggedCall> = Vec::new();
    // A line that does not parse is being written.
    for line in lines
        .filter(|it| !it.starts_with(REQUEST_START))
        .flat_map(|it| parse(&it))
    {
        match line {
            JournalLine::Call(call) => calls.push(LoggedCall {
                pid: call.pid,
                is_journalled: true,
                line: CommandLine::of_any_release(&call.argv),
                cwd: call.cwd.into(),
                stdin: call.stdin,
                env: call.env.unwrap_or_default(),
                ..LoggedCall::default()
            }),
            JournalLine::<Value>::Command { command, .. } if command["id"] == PROBE => {}
            JournalLine::Command { pid, command } => {
                if let Some(call) = calls.iter_mut().rfind(|call| call.pid == pid) {
                    call.commands.push(command);
                }
            }
        }
    }
    calls
}

impl LoggedCall {
    fn read_output(&mut self, trace: &Path) {
        let read = |stream| trace::read_printed(trace, self.pid, stream);
        self.printed_when_stdin_ended = trace::read_stdin_end(trace, self.pid);
        self.asked = trace::read_asked(trace, self.pid);
        let (stdout, state) = (read(Stream::Stdout), format!(r#"{{"id":"{PROBE}","#));
        let stdout = String::from_utf8_lossy(&stdout);
        let lines = stdout.split_inclusive('\n');
        self.stdout = lines.filter(|line| !line.starts_with(&state)).collect();
        self.stderr = String::from_utf8_lossy(&read(Stream::Stderr)).into();
    }

    fn read_replayed_input(&mut self, trace: &Path) {
        let replayed = decode(&trace::read_printed(trace, self.pid, Stream::Stdin)).into_owned();
        if !self.line.mode.is_print() {
            let lines = replayed.lines().map(str::as_bytes);
            self.commands.extend(lines.filter_map(read_command));
        } else if !replayed.is_empty() {
            self.stdin = Some(replayed);
        }
    }

    /// The name of each of its commands.
    pub fn command_names(&self) -> impl Iterator<Item = &str> {
        self.commands.iter().filter_map(command_name)
    }
}

/// The `type` of an RPC command, or the `method` of an ACP message.
pub fn command_name(command: &Value) -> Option<&str> {
    command["type"].as_str().or(command["method"].as_str())
}

/// The text with which a command of RPC or ACP prompts the model, if it does.
pub fn prompt_of(command: &Value) -> Option<String> {
    if command["method"] == "session/prompt" {
        let blocks = command["params"]["prompt"].as_array()?.iter();
        let texts: Vec<&str> = blocks.filter_map(|block| block["text"].as_str()).collect();
        return Some(texts.join("\n"));
    }
    command["type"]
        .as_str()
        .filter(|name| PROMPTING.contains(name))?;
    command["message"].as_str().map(String::from)
}
