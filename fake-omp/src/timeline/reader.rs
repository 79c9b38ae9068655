//! Turns lines into frames, hands each to the module of its dialect, and keeps the rows.

use std::borrow::Cow;
use std::collections::HashMap;

use memchr::memmem;
use ompkit_protocol::json;
use ompkit_protocol::lines::LineBuffer;
use serde_json::Value;

use super::events::AgentCursor;
use super::rpc::Exchanges;
use super::session::Tree;
use super::subagents::Known;
use super::{
    Block, CutLine, Detail, Event, Form, Frame, Item, Mark, Prompt, Row, Stream, Text, Timeline,
    string,
};
use crate::shared::argv::{CommandLine, Mode};
use crate::shared::mask::Masker;
use crate::shared::recording::chunked::Piece;
use crate::shared::recording::{self, PerStream, TimedEvent};

const MAX_LINE_BYTES: usize = 256 << 20;

/// Past this, a line breaks readers that have a limit of their own.
const HUGE_LINE_BYTES: usize = 8 << 20;

/// What [`Detail::Brief`] keeps of a prompt or a reply, and of any other text.
const BRIEF_PROSE_BYTES: usize = 8 << 10;
const BRIEF_BYTES: usize = 1536;
const BRIEF_ITEMS: usize = 24;

/// How many braces of a line are tried as the start of a frame. A log's prefix may have a few.
const FRAME_STARTS: usize = 4;

/// Where a paste's Markdown fence stands. What is around it is no output of omp's.
#[derive(Default, PartialEq)]
enum Fence {
    #[default]
    None,
    Open,
    Closed,
}

pub(super) struct Reader<'a> {
    pub(super) timeline: Timeline,
    pub(super) detail: Detail,
    /// Gets each line of stdout, without a log's prefix.
    tap: &'a mut dyn FnMut(&[u8]),
    buffers: PerStream<Option<LineBuffer>>,
    lines: PerStream<u64>,
    /// The stream of the line that is being read.
    pub(super) stream: Stream,
    /// The time of the recording's latest event, if it has times.
    pub(super) recorded_ms: Option<u64>,
    /// The time that the current frame gives.
    pub(super) stated_ms: Option<u64>,
    /// Frames that belong to the next row to be made or touched.
    pub(super) unplaced: Vec<usize>,
    /// The subagent whose events are being read.
    pub(super) agent_id: Option<String>,
    pub(super) agent: AgentCursor,
    pub(super) other_agents: HashMap<String, AgentCursor>,
    pub(super) subagents: HashMap<String, Known>,
    pub(super) exchanges: Exchanges,
    pub(super) tree: Tree,
    /// The prompt on stdin in print mode.
    piped: Vec<u8>,
    /// The frame so far of a run of `rpc_chunk` lines.
    pieces: Vec<u8>,
    fence: Fence,
    prefixed_frames: u64,
    /// The first of them.
    prefixed_line: u64,
}

impl<'a> Reader<'a> {
    pub(super) fn new(name: &str, detail: Detail, tap: &'a mut dyn FnMut(&[u8])) -> Self {
        Self {
            timeline: Timeline {
                name: name.into(),
                ..Timeline::default()
            },
            detail,
            tap,
            buffers: PerStream::default(),
            lines: PerStream::default(),
            stream: Stream::Stdout,
            recorded_ms: None,
            stated_ms: None,
            unplaced: Vec::new(),
            agent_id: None,
            agent: AgentCursor::default(),
            other_agents: HashMap::new(),
            subagents: HashMap::new(),
            exchanges: Exchanges::default(),
            tree: Tree::default(),
            piped: Vec::new(),
            pieces: Vec::new(),
            fence: Fence::None,
            prefixed_frames: 0,
            prefixed_line: 0,
        }
    }

    /// Takes the arguments of a recorded call. One that was saved by other means has none.
    pub(super) fn called_with(&mut self, args: &[String], masker: &Masker) {
        if args.is_empty() {
            return;
        }
        self.timeline.form = match CommandLine::of_recording(args).mode {
            Mode::Text => Form::Text,
            Mode::Json => Form::Print,
            Mode::Rpc | Mode::RpcUi => Form::Rpc,
            Mode::Acp => Form::Acp,
        };
        self.timeline.args = Some(masker.words(args));
    }

    /// Takes a line of a recording's index. The bytes of a chunk follow through [`Self::bytes`].
    pub(super) fn recorded(&mut self, entry: &TimedEvent) {
        if entry.us > 0 {
            self.recorded_ms = Some(entry.us / 1000);
        }
        let exit = match entry.event {
            recording::Event::Exited { code } => super::Exit::Code(code.into()),
            recording::Event::Killed { signal } => super::Exit::Signal(signal),
            recording::Event::Signalled { signal } => {
                self.stream = Stream::Stdin;
                self.add(Item::Signal(signal));
                return;
            }
            recording::Event::Omp { ref version } => {
                self.timeline.version = Some(version.trim_start_matches("omp/").into());
                return;
            }
            _ => return,
        };
        self.timeline.exit = Some(exit);
    }

    pub(super) fn bytes(&mut self, stream: Stream, bytes: &[u8]) {
        let is_print = matches!(self.timeline.form, Form::Print | Form::Text);
        // Where the arguments are not known, only its start tells a prompt from a client's frames.
        let is_prompt = self.timeline.args.is_some()
            || !self.piped.is_empty()
            || self.buffers[stream].is_none() && !bytes.starts_with(b"{");
        if stream == Stream::Stdin && is_print && is_prompt {
            let room = self.prose_limit().saturating_sub(self.piped.len());
            return self.piped.extend(&bytes[..bytes.len().min(room)]);
        }
        let buffer = self.buffers[stream].take();
        let mut buffer = buffer.unwrap_or_else(|| LineBuffer::new(MAX_LINE_BYTES));
        buffer.push(bytes);
        while let Some(line) = buffer.next_line() {
            match line {
                Ok(line) => self.line(stream, line, true),
                Err(too_long) => {
                    self.lines[stream] += 1;
                    self.mark_whole("huge-lines", format!("{too_long}, and is left out"));
                }
            }
        }
        self.buffers[stream] = Some(buffer);
    }

    fn line(&mut self, stream: Stream, line: &[u8], is_whole: bool) {
        (self.stream, self.stated_ms) = (stream, None);
        self.lines[stream] += 1;
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let start = match line {
            [b'{', ..] => Some(0),
            _ => memmem::find(line, b"{\""),
        };
        if stream == Stream::Stdout {
            (self.tap)(&line[start.unwrap_or(0)..]);
            (self.tap)(if is_whole { b"\n" } else { b"" });
        }
        let is_text = self.timeline.form == Form::Text && !line.starts_with(b"{\"type\":");
        if stream == Stream::Stderr || is_text {
            self.keep_frame(line);
            return self.output(line);
        }
        if line.trim_ascii().is_empty() {
            return;
        }
        if line.len() > HUGE_LINE_BYTES {
            let (number, size) = (self.lines[stream], line.len() >> 20);
            self.mark_whole("huge-lines", format!("line {number} has {size} MiB"));
        }
        self.keep_frame(line);
        match start {
            Some(start) if is_whole && self.skim(&line[start..]) => self.found(&line[..start]),
            Some(start) => self.parse(line, start, is_whole),
            None => self.noise(line),
        }
    }

    fn keep_frame(&mut self, line: &[u8]) {
        if self.detail == Detail::Frames {
            self.unplaced.push(self.timeline.frames.len());
            self.timeline.frames.push(Frame {
                stream: self.stream,
                line: self.lines[self.stream],
                text: String::from_utf8_lossy(line).into(),
            });
        }
    }

    fn parse(&mut self, line: &[u8], first: usize, is_whole: bool) {
        let later = memmem::find_iter(line, b"{\"").filter(|&at| at > first);
        for start in [first].into_iter().chain(later).take(FRAME_STARTS) {
            let text = json::mend(&line[start..]);
            match serde_json::from_str(&text).map(unwrapped) {
                Ok(frame) if is_frame(&frame) => {
                    if matches!(text, Cow::Owned(_)) && str::from_utf8(line).is_ok() {
                        self.timeline.wire.has_lone_surrogates = true;
                        let number = self.lines[self.stream];
                        let says = "has half a surrogate pair, which a strict parser refuses";
                        self.mark_whole("unicode", format!("line {number} {says}"));
                    }
                    self.found(&line[..start]);
                    return self.frame(frame, &line[start..]);
                }
                Err(error)
                    if error.is_eof() && (start == 0 && !is_whole || begins_frame(&text)) =>
                {
                    return self.cut(&line[start..], is_whole);
                }
                _ => {}
            }
        }
        self.noise(line);
    }

    /// Counts a frame that has `prefix` before it on its line.
    fn found(&mut self, prefix: &[u8]) {
        self.timeline.frame_count += 1;
        if !prefix.trim_ascii().is_empty() {
            self.prefixed_frames += 1;
            if self.timeline.wire.glue.is_none() {
                self.timeline.wire.glue = Some(String::from_utf8_lossy(prefix).into());
                self.prefixed_line = self.lines[self.stream];
            }
        }
    }

    pub(super) fn frame(&mut self, frame: Value, bytes: &[u8]) {
        if self.timeline.form == Form::Text {
            self.timeline.form = Form::Print;
        }
        if self.stream == Stream::Stdin && self.recorded_ms.is_none() {
            self.queue(frame);
        } else if frame.get("jsonrpc").is_some() {
            self.acp(frame);
        } else if self.is_entry(&frame) {
            self.entry(frame);
        } else if let Some(piece) = Piece::parse(bytes) {
            self.piece(piece);
        } else if let Some(frame) = self.rpc(frame) {
            self.event(frame);
        }
    }

    fn piece(&mut self, piece: Piece) {
        if piece.first {
            self.pieces.clear();
        }
        self.pieces.extend(piece.bytes);
        if !piece.last {
            return;
        }
        let joined = std::mem::take(&mut self.pieces);
        let (size, number) = (joined.len() >> 10, self.lines[self.stream]);
        let says = format!("a frame of {size} KiB came as rpc_chunk pieces, up to line {number}");
        self.mark_whole("big-frame", says);
        match json::parse(&joined) {
            Ok(frame) => self.frame(frame, b""),
            Err(_) => self.cut(&joined, true),
        }
    }

    fn cut(&mut self, line: &[u8], is_whole: bool) {
        let text = Text::within(&String::from_utf8_lossy(line), self.limit());
        let after = |key: &str| Some(text.kept.split_once(key)?.1.split_once('"')?.0.to_owned());
        let event = after(r#""type":""#).map(|kind| match after(r#""message":{"role":""#) {
            Some(role) if kind.starts_with("message_") => format!("{kind}:{role}"),
            _ => kind,
        });
        let is_in_character = str::from_utf8(line).is_err_and(|error| error.error_len().is_none());
        let what = event.clone().unwrap_or("a frame".into());
        let row = self.note("cut", "cut line", text, Value::Null);
        let name = if is_whole {
            "cut-line"
        } else {
            "cut-last-line"
        };
        self.mark(row, name, format!("the line stops in the middle of {what}"));
        if self.stream == Stream::Stdout {
            self.timeline.wire.cut = Some(CutLine {
                event,
                is_in_character,
            });
        }
    }

    fn noise(&mut self, line: &[u8]) {
        if line.trim_ascii_start().starts_with(b"```") {
            if self.fence == Fence::Open {
                self.fence = Fence::Closed;
            } else if self.fence == Fence::Closed || self.timeline.frame_count == 0 {
                if self.fence == Fence::None {
                    (self.timeline.rows, self.timeline.wire.noise) = (Vec::new(), None);
                }
                self.fence = Fence::Open;
            }
        } else if self.fence != Fence::Closed {
            if self.stream == Stream::Stdout {
                let first = &mut self.timeline.wire.noise;
                first.get_or_insert_with(|| String::from_utf8_lossy(line).into());
            }
            self.output(line);
        }
    }

    /// Adds a line that is no frame, to the last row if that holds the lines before it.
    fn output(&mut self, line: &[u8]) {
        let (line, limit) = (String::from_utf8_lossy(line), self.prose_limit());
        let last = self.timeline.rows.last_mut().map(|row| &mut row.item);
        match (last, self.stream) {
            (Some(Item::Output(text)), Stream::Stdout)
            | (Some(Item::Stderr(text)), Stream::Stderr) => {
                text.push(&format!("\n{line}"), limit);
                self.touch_last();
            }
            (_, Stream::Stdout) => _ = self.add(Item::Output(Text::within(&line, limit))),
            (_, Stream::Stderr) => _ = self.add(Item::Stderr(Text::within(&line, limit))),
            (_, Stream::Stdin) => {
                let row = self.note("stdin", "stdin", Text::within(&line, limit), Value::Null);
                self.mark(
                    row,
                    "bad-command",
                    "the driver sent a line that is no frame",
                );
            }
        }
    }

    pub(super) fn unknown(&mut self, kind: &str, frame: &Value) {
        let (line, limit) = (frame.to_string(), self.limit());
        let last = self.timeline.rows.last_mut();
        let last = last.filter(|row| row.agent == self.agent_id && !self.tree.has_entries());
        match last.map(|row| &mut row.item) {
            Some(Item::Unknown { kind: same, frames }) if same == kind => {
                frames.push(&format!("\n{line}"), limit);
                self.touch_last();
            }
            _ => {
                let (kind, frames) = (kind.into(), Text::within(&line, limit));
                self.add(Item::Unknown { kind, frames });
            }
        }
    }

    pub(super) fn add(&mut self, item: Item) -> usize {
        self.timeline.rows.push(Row {
            agent: self.agent_id.clone(),
            line: match self.stream {
                Stream::Stdout => self.lines[Stream::Stdout],
                Stream::Stdin | Stream::Stderr => 0,
            },
            at_ms: self.recorded_ms.or(self.stated_ms),
            is_abandoned: false,
            item,
            marks: Vec::new(),
            frames: std::mem::take(&mut self.unplaced),
        });
        self.timeline.rows.len() - 1
    }

    pub(super) fn note(
        &mut self,
        kind: &str,
        label: &'static str,
        text: impl Into<Text>,
        body: Value,
    ) -> usize {
        let mut text = text.into();
        if text.left_out.is_none() {
            text = Text::within(&text.kept, self.limit());
        }
        self.add(Item::Event(Box::new(Event {
            kind: kind.into(),
            label,
            text,
            body: self.shortened(body),
        })))
    }

    /// Gives the current frame to a row, and lends its item.
    pub(super) fn touch(&mut self, row: usize) -> &mut Item {
        let row = &mut self.timeline.rows[row];
        row.frames.append(&mut self.unplaced);
        &mut row.item
    }

    /// For a frame that only closes or repeats what came before it.
    pub(super) fn touch_last(&mut self) {
        if let Some(last) = self.timeline.rows.len().checked_sub(1) {
            self.touch(last);
        }
    }

    pub(super) fn mark(&mut self, row: usize, name: &str, text: impl Into<String>) {
        self.timeline.rows[row].marks.push(Mark::new(name, text));
    }

    /// Marks the whole input, once for each name.
    pub(super) fn mark_whole(&mut self, name: &str, text: impl Into<String>) {
        if self.timeline.marks.iter().all(|mark| mark.name != name) {
            self.timeline.marks.push(Mark::new(name, text));
        }
    }

    pub(super) fn line_number(&self) -> u64 {
        self.lines[Stream::Stdout]
    }

    pub(super) fn limit(&self) -> usize {
        match self.detail {
            Detail::Brief => BRIEF_BYTES,
            Detail::Whole | Detail::Frames => usize::MAX,
        }
    }

    pub(super) fn prose_limit(&self) -> usize {
        self.limit().max(BRIEF_PROSE_BYTES)
    }

    pub(super) fn shortened(&self, mut value: Value) -> Value {
        if self.detail == Detail::Brief {
            shorten(&mut value);
        }
        value
    }

    pub(super) fn finish(mut self, masker: &Masker) -> Timeline {
        for stream in Stream::ALL {
            let buffer = self.buffers[stream].take();
            if let Some(buffer) = buffer.filter(|buffer| !buffer.rest().is_empty()) {
                self.line(stream, buffer.rest(), false);
            }
        }
        if !self.pieces.is_empty() {
            self.mark_whole("cut-last-line", "the last rpc_chunk pieces never came");
        }
        self.send_all_queued();
        self.touch_last();
        self.mark_abandoned();
        self.judge_prefixes();
        self.mark_faults();
        self.add_unheard_prompts();
        if self.detail != Detail::Brief {
            self.mask_joined_text(masker);
        }
        self.timeline
    }

    fn judge_prefixes(&mut self) {
        let wire = &mut self.timeline.wire;
        let is_escape = wire.glue.as_ref().is_some_and(|it| it.starts_with('\x1b'));
        // A copy may begin after the first prefix.
        let is_log = self.prefixed_frames + 1 >= self.timeline.frame_count.max(3) && !is_escape;
        if is_log || self.timeline.form == Form::Text {
            (wire.glue, wire.noise) = (None, None);
        }
        if wire.glue.is_some() {
            let (count, line) = (self.prefixed_frames, self.prefixed_line);
            let says = format!("other text is glued to the front of {count} of the frames");
            self.mark_whole("stdout-noise", format!("{says}, first on line {line}"));
        }
    }

    /// Print mode's prompts are on its command line, where stdout does not repeat them.
    fn add_unheard_prompts(&mut self) {
        let is_prompt = |row: &Row| matches!(row.item, Item::Prompt(_));
        if self.timeline.rows.iter().any(is_prompt) {
            return;
        }
        let line = CommandLine::of_any_release(self.timeline.args.as_deref().unwrap_or_default());
        let piped = String::from_utf8_lossy(&self.piped).into_owned();
        let given = line.prompts().iter().filter(|_| line.has(&["print"]));
        let prompts = [&piped].into_iter().chain(given);
        let prompts = prompts.filter(|text| !text.trim().is_empty());
        (self.stream, self.recorded_ms) = (Stream::Stdin, self.recorded_ms.and(Some(0)));
        for (place, text) in prompts.enumerate() {
            self.add(Item::Prompt(Prompt {
                text: Text::within(text, self.prose_limit()),
                ..Prompt::default()
            }));
            self.timeline.rows[place..].rotate_right(1);
        }
    }

    /// The masker follows a secret across omp's own deltas, but not once a log has wrapped them.
    fn mask_joined_text(&mut self, masker: &Masker) {
        let is_acp = self.timeline.form == Form::Acp;
        for row in &mut self.timeline.rows {
            if let Item::Reply(reply) = &mut row.item
                && (is_acp || reply.stop.is_none() || reply.is_discarded)
            {
                for block in &mut reply.blocks {
                    if let Block::Text { text, .. }
                    | Block::Thinking(text)
                    | Block::Arguments(text) = block
                    {
                        text.kept = masker.text(&text.kept);
                    }
                }
            }
        }
    }
}

fn is_frame(value: &Value) -> bool {
    value["type"].is_string() || value.get("jsonrpc").is_some()
}

fn begins_frame(text: &str) -> bool {
    ["{\"type\":", "{\"id\":", "{\"jsonrpc\":"]
        .iter()
        .any(|start| text.starts_with(start))
}

/// The frame that a log has put in a record of its own, as an object or as a string.
fn unwrapped(record: Value) -> Value {
    let Some(fields) = record.as_object().filter(|_| !is_frame(&record)) else {
        return record;
    };
    let inner = fields.values().find_map(|field| match field {
        Value::Object(_) => Some(field.clone()).filter(is_frame),
        _ => json::parse(string(field).as_bytes()).ok().filter(is_frame),
    });
    inner.unwrap_or(record)
}

fn shorten(value: &mut Value) {
    match value {
        Value::String(text) if text.len() > BRIEF_BYTES => {
            *text = text[..text.floor_char_boundary(BRIEF_BYTES)].into();
        }
        Value::Array(items) => {
            items.truncate(BRIEF_ITEMS);
            items.shrink_to_fit();
            items.iter_mut().for_each(shorten);
        }
        Value::Object(fields) => fields.values_mut().for_each(shorten),
        _ => {}
    }
}

/// Takes a field out of an object. Any other value has none.
pub(super) fn take(value: &mut Value, key: &str) -> Value {
    value.get_mut(key).map(Value::take).unwrap_or_default()
}
