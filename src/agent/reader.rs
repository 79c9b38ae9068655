//! Turns the bytes of an agent's stdout into events for its kind's module, a line at a time.

use memchr::{memchr, memrchr};
use ompkit_protocol::json;
use ompkit_protocol::lines::LineBuffer;
use serde_json::Value;

use super::findings::{Advisor, Findings, Reply, count};
use super::noise::{self, Noise};
use super::outcome::{AgentOutput, Progress, Status, WarningKind};
use super::stop_reason::StopReason;
use super::{antigravity, claude, codex, omp, opencode};
use crate::config::AgentKind;

/// The longest line that is read, and the most that a `command` agent may print. omp repeats a
/// whole run on its `agent_end` line.
pub(super) const MAX_LINE_BYTES: usize = 256 << 20;

/// How much is taken in at once, so that a caller's large chunk is not copied whole.
pub(super) const CHUNK_BYTES: usize = 64 << 10;

/// Reads an agent's stdout as it arrives, and holds no more than one line and its findings. A line
/// over 256 MiB is dropped, with a warning.
///
/// ```
/// use ompkit::agent::{AgentKind, Reader};
///
/// let mut reader = Reader::new(AgentKind::Omp);
/// reader.push(br#"{"type":"message_end","message":{"role":"assistant","#);
/// reader.push(br#""content":[{"type":"text","text":"Yes."}],"stopReason":"stop"}}"#);
/// assert_eq!(reader.finish().answer(), Some("Yes."));
/// ```
#[derive(Debug)]
pub struct Reader {
    lines: LineBuffer,
    limit: usize,
    events: Events,
}

/// What a kind's module does with its output.
#[derive(Debug)]
enum Dialect {
    Omp(Box<omp::Stream>),
    Opencode(opencode::Stream),
    /// Each event stands alone. The function says whether it was one of this kind's.
    Simple(fn(&Value, &mut Findings) -> bool),
    /// All of stdout is the answer.
    Plain(Vec<u8>),
}

#[derive(Debug)]
struct Events {
    kind: AgentKind,
    dialect: Dialect,
    found: Findings,
    noise: Noise,
    /// Whether any line was an event.
    any: bool,
    /// The number of the current line.
    line: u64,
    too_long: u64,
}

impl Reader {
    /// A reader for the output of this kind of agent.
    pub fn new(kind: AgentKind) -> Self {
        Self::with_limit(kind, MAX_LINE_BYTES)
    }

    pub(super) fn with_limit(kind: AgentKind, limit: usize) -> Self {
        let dialect = match kind {
            AgentKind::Claude => Dialect::Simple(claude::event),
            AgentKind::Opencode => Dialect::Opencode(opencode::Stream::default()),
            AgentKind::Antigravity => Dialect::Simple(antigravity::event),
            AgentKind::Codex => Dialect::Simple(codex::event),
            AgentKind::Omp => Dialect::Omp(Box::default()),
            AgentKind::Command => Dialect::Plain(Vec::new()),
        };
        Self {
            lines: LineBuffer::new(limit),
            limit,
            events: Events {
                kind,
                dialect,
                found: Findings::default(),
                noise: Noise::default(),
                any: false,
                line: 0,
                too_long: 0,
            },
        }
    }

    /// Takes the next bytes. They may end anywhere, also inside a character.
    pub fn push(&mut self, bytes: &[u8]) {
        let events = &mut self.events;
        events.found.progress.bytes += bytes.len() as u64;
        if let Dialect::Plain(all) = &mut events.dialect {
            let room = self.limit - all.len();
            all.extend_from_slice(&bytes[..bytes.len().min(room)]);
            events.too_long |= u64::from(bytes.len() > room);
            return;
        }
        // Only a line that spans two calls is copied.
        let (Some(first), Some(last)) = (memchr(b'\n', bytes), memrchr(b'\n', bytes)) else {
            return self.buffer(bytes);
        };
        self.buffer(&bytes[..=first]);
        self.events
            .whole_lines(&bytes[first + 1..=last], self.limit);
        self.buffer(&bytes[last + 1..]);
    }

    fn buffer(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(CHUNK_BYTES) {
            self.lines.push(chunk);
            while let Some(line) = self.lines.next_line() {
                self.events.whole_line(line.ok());
            }
        }
    }

    /// How far the turn has come.
    pub fn progress(&self) -> &Progress {
        &self.events.found.progress
    }

    /// The result, as far as the stream alone can tell.
    pub fn finish(self) -> AgentOutput {
        let Self {
            lines,
            limit,
            mut events,
        } = self;
        events.line += 1;
        events.read(lines.rest(), false);
        drop(lines);
        events.finish(limit)
    }

    /// The agent has said that it is done.
    pub(super) fn is_done(&self) -> bool {
        self.events.found.done
    }

    pub(super) fn advisor(&self) -> Advisor {
        self.events.found.advisor
    }

    pub(super) fn saw_events(&self) -> bool {
        self.events.any
    }
}

impl Events {
    /// `lines` is empty or ends with a line feed.
    fn whole_lines(&mut self, mut lines: &[u8], limit: usize) {
        loop {
            if let Dialect::Omp(stream) = &mut self.dialect {
                let deltas = stream.skim_deltas(lines, &self.found);
                self.line += deltas.lines;
                lines = &lines[deltas.bytes..];
            }
            let Some(end) = memchr(b'\n', lines) else {
                return;
            };
            self.whole_line((end <= limit).then_some(&lines[..end]));
            lines = &lines[end + 1..];
        }
    }

    /// `None` stands for a line over the limit.
    #[inline]
    fn whole_line(&mut self, line: Option<&[u8]>) {
        self.line += 1;
        match line {
            Some(line) if self.skim(line) => {}
            Some(line) => self.read(line, true),
            None => self.too_long += 1,
        }
    }

    /// The fast path. If it declines, the line is parsed.
    fn skim(&mut self, line: &[u8]) -> bool {
        let Dialect::Omp(stream) = &mut self.dialect else {
            return false;
        };
        let skimmed = stream.skim(line, &mut self.found);
        self.any |= skimmed;
        skimmed
    }

    fn read(&mut self, line: &[u8], whole: bool) {
        let line = noise::strip_escapes(line);
        if line.is_empty() {
            return;
        }
        // Claude Code prints an array of events when it is set to be verbose.
        let opens = line[0] == b'{' || self.kind == AgentKind::Claude && line.starts_with(b"[{");
        let event = opens.then(|| self.event(line));
        if matches!(&event, Some(Err(error)) if error.is_eof()) {
            self.cut(line);
        }
        match event {
            Some(Ok(true)) => self.any = true,
            Some(Err(error)) if !whole && error.is_eof() => {
                let message = format!("line {} stops in the middle of an event", self.line);
                self.found.output.warn(WarningKind::CutLine, message);
            }
            other => {
                let error = other.and_then(Result::err);
                self.noise.add(self.line, line, error);
                if let Dialect::Omp(stream) = &mut self.dialect {
                    stream.salvage(line, &mut self.found);
                }
            }
        }
    }

    /// A line stops in the middle of an event, which may have begun another message.
    fn cut(&mut self, line: &[u8]) {
        match &mut self.dialect {
            Dialect::Omp(stream) => stream.cut(line, &self.found),
            // Only a further step follows the end of one.
            Dialect::Opencode(_) => self.found.open |= self.any,
            Dialect::Simple(_) | Dialect::Plain(_) => {}
        }
    }

    /// Whether the line was an event of this kind of agent.
    fn event(&mut self, line: &[u8]) -> serde_json::Result<bool> {
        let found = &mut self.found;
        Ok(match &mut self.dialect {
            Dialect::Omp(stream) => stream.event(line, found)?,
            Dialect::Opencode(stream) => stream.event(&json::parse(line)?, found),
            Dialect::Simple(event) => event(&json::parse(line)?, found),
            Dialect::Plain(_) => false,
        })
    }

    fn finish(mut self, limit: usize) -> AgentOutput {
        let found = &mut self.found;
        match self.dialect {
            Dialect::Omp(stream) => stream.finish(found),
            Dialect::Opencode(stream) => stream.finish(found),
            Dialect::Simple(_) => {}
            Dialect::Plain(all) => {
                found.message(Reply::of(String::from_utf8_lossy(&all)), StopReason::Stop)
            }
        }
        self.noise.report(self.kind, self.any, &mut found.output);
        let mut output = self.found.verdict();
        if self.too_long > 0 {
            let limit = format!("the limit of {} MiB", limit >> 20);
            if self.kind == AgentKind::Command {
                output.set_status(Status::Truncated);
                output.warn(
                    WarningKind::LongLine,
                    format!("the output was cut at {limit}"),
                );
            } else {
                let lines = count(self.too_long, "line");
                output.warn(
                    WarningKind::LongLine,
                    format!("dropped {lines} over {limit}"),
                );
            }
        }
        output
    }
}
