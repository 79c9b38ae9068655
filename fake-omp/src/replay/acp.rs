//! Replays ACP mode: output waits for the client's message that came before it, and carries the
//! caller's ids and folder.

mod masked;
mod renames;
mod script;

use std::collections::HashMap;
use std::io::{BufRead, Write};
use std::ops::Range;

use serde_json::{Value, json};

use super::cues::ClientLine;
use super::likeness::{Comparer, Likeness, without_ids};
use super::rpc::{describe, read_command, waited_for_end, with_id};
use super::{Error, Player, Strictness, clip, difference, note};
use crate::shared::recording::{Event, Masked, Recording, Stream};
use masked::{MaskSigns, MaskedRequest};
use renames::Renames;
use script::{Expected, Kind, Script};

pub(super) struct AcpPlayer<'a> {
    recording: &'a Recording,
    strictness: Strictness,
    script: Script,
    /// Which of the script's messages have come. All before `next` have.
    received: Vec<bool>,
    next: usize,
    /// The caller's id for a response, by where that begins in stdout.
    ids: HashMap<usize, Value>,
    renames: Renames,
    mask_signs: MaskSigns,
    /// A request with masked text was held back, so the client's answers are not the recorded ones.
    has_withheld: bool,
    /// How much of stdout has been printed.
    printed: usize,
}

impl Player for AcpPlayer<'_> {
    fn print(
        &mut self,
        chunk: Range<usize>,
        stdin: &mut dyn BufRead,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<bool, Error> {
        let bytes = &self.recording.bytes[Stream::Stdout];
        let (mut ready, mut has_waited) = (Vec::new(), false);
        while self.printed < chunk.end {
            if let Some(due) = self.awaited().filter(|due| due.cue <= self.printed) {
                stdout.write_all(&std::mem::take(&mut ready))?;
                let Some(got) = read_command(stdin)? else {
                    let why = format!("{}, but stdin ended", self.should_be(due));
                    return Err(Error::mismatch(why, None));
                };
                self.receive(&got, stderr)?;
                has_waited = true;
                continue;
            }
            let (start, rest) = (self.printed, &bytes[self.printed..]);
            let is_line_start = start == 0 || bytes[start - 1] == b'\n';
            // A line that must be changed goes out whole. Any other keeps its recorded pieces.
            if let Some(line) = is_line_start.then(|| first_line(rest))
                && let Some(changed) = self.changed(line, stderr)?
            {
                ready.extend(changed);
                self.printed += line.len();
            } else {
                let piece = first_line(&bytes[start..chunk.end]);
                ready.extend(piece);
                self.printed += piece.len();
            }
        }
        stdout.write_all(&ready)?;
        Ok(has_waited)
    }

    fn finish(&mut self, stdin: &mut dyn BufRead, stderr: &mut dyn Write) -> Result<(), Error> {
        // Many clients end an agent with a signal, and take an earlier exit for a crash.
        let is_signal = |event: &Event| matches!(event, Event::Signalled { .. });
        let stays = waited_for_end(self.recording) || self.recording.events().any(is_signal);
        while (stays || self.awaited().is_some())
            && let Some(got) = read_command(stdin)?
        {
            self.receive(&got, stderr)?;
        }
        Ok(())
    }
}

impl<'a> AcpPlayer<'a> {
    pub(super) fn new(recording: &'a Recording, strictness: Strictness) -> Self {
        let script = Script::of(recording);
        Self {
            recording,
            strictness,
            received: vec![false; script.messages.len()],
            script,
            next: 0,
            ids: HashMap::new(),
            renames: Renames::default(),
            mask_signs: MaskSigns::of(recording),
            has_withheld: false,
            printed: 0,
        }
    }

    fn awaited(&self) -> Option<&Expected> {
        self.script.messages.get(self.next)
    }

    fn should_be(&self, expected: &Expected) -> String {
        let (number, count) = (self.next + 1, self.script.messages.len());
        format!("message {number} of {count} should be {expected}")
    }

    /// The line that begins where printing has got to, if it is not the recorded one.
    fn changed(&mut self, line: &[u8], stderr: &mut dyn Write) -> Result<Option<Vec<u8>>, Error> {
        let answered = (self.ids.get(&self.printed)).map(|id| with_id(line, Some(id)));
        let renamed = self.renames.apply(answered.as_deref().unwrap_or(line));
        let changed = renamed.or(answered);
        match self
            .mask_signs
            .request_on(changed.as_deref().unwrap_or(line))
        {
            Some(request) => self.withhold(request, stderr).map(Some),
            None => Ok(changed),
        }
    }

    /// Gives what is printed in place of a request with masked text.
    fn withhold(
        &mut self,
        request: MaskedRequest,
        stderr: &mut dyn Write,
    ) -> Result<Vec<u8>, Error> {
        let MaskedRequest {
            method,
            id,
            substitute,
        } = request;
        if self.strictness == Strictness::Strict {
            return Err(Error::MaskedRequest(method.into()));
        }
        self.has_withheld = true;
        if let Some(line) = substitute {
            note(
                &format!("a {method} holds masked text, so it runs `echo masked`"),
                stderr,
            );
            return Ok(line.into());
        }
        note(
            &format!("a {method} holds masked text, so it is left out"),
            stderr,
        );
        let response = json!({"jsonrpc": "2.0", "id": id});
        let is_its_response =
            |&index: &usize| !self.received[index] && self.script.messages[index].fits(&response);
        if let Some(index) = (self.next..self.received.len()).find(is_its_response) {
            self.mark_received(index);
        }
        Ok(Vec::new())
    }

    fn mark_received(&mut self, index: usize) {
        self.received[index] = true;
        self.next += self.received[self.next..]
            .iter()
            .take_while(|&&it| it)
            .count();
    }

    /// Finds the recorded message that the caller's stands for, and learns what differs in it.
    fn receive(&mut self, got: &ClientLine, stderr: &mut dyn Write) -> Result<(), Error> {
        let Some(index) = self.counterpart(&got.body) else {
            if self.is_harmless(&got.body) {
                return Ok(());
            }
            let wanted = (self.awaited()).map(|due| self.should_be(due));
            let wanted = wanted.unwrap_or_else(|| "the recording has no more messages".into());
            let why = format!("{wanted}, but got {}", describe(got));
            return Err(Error::mismatch(why, Some(got)));
        };
        let expected = &self.script.messages[index];
        if let Some(recorded) = &expected.message {
            let [was, is] = [recorded, got].map(|message| &message.body["result"]["outcome"]);
            let choice =
                |outcome: &Value| [outcome["outcome"].clone(), outcome["optionId"].clone()];
            // To go on would tell the client to carry out what it has just forbidden, or the reverse.
            if choice(was) != choice(is) {
                let [was, is] = [was, is].map(|outcome| clip(&outcome.to_string()));
                let why =
                    format!("the permission is answered with {is}, and was recorded as {was}");
                return Err(Error::mismatch(why, Some(got)));
            }
            let header = &self.recording.header;
            // A masked folder is a row of letters, like all other text.
            let with_folders = header.masked != Masked::Prose;
            self.renames.learn(&recorded.body, &got.body, with_folders);
            let [was, is] = [recorded, got].map(|message| without_ids(message.body.clone()));
            let is_comparable = !(self.has_withheld && expected.kind == Kind::Response);
            if is_comparable
                && Comparer::of(header, self.strictness).value(&was, &is) == Likeness::Different
            {
                let (number, difference) = (
                    index + 1,
                    difference::of_commands(header, Some(recorded), got),
                );
                let why = format!(
                    "in message {number}, the recording has {}",
                    difference.words
                );
                match self.strictness {
                    Strictness::Strict => return Err(Error::mismatch(why, Some(got))),
                    Strictness::Lenient => note(&why, stderr),
                }
            }
        }
        if let Some((start, id)) = &expected.response
            && *id != got.body["id"]
        {
            self.ids.insert(*start, got.body["id"].clone());
        }
        self.mark_received(index);
        Ok(())
    }

    /// Whether omp would have printed the same with this message, which the recording lacks.
    fn is_harmless(&self, got: &Value) -> bool {
        match Kind::of(got) {
            Kind::Notification if got["method"] == "session/cancel" => {
                !(self.script.is_timed && self.awaits_a_response())
            }
            Kind::Notification => true,
            // It answers what the recorded client left open. omp's ids are numbers.
            Kind::Response => got["id"].is_number(),
            Kind::Request | Kind::Malformed => false,
        }
    }

    /// Whether a request that has come is still without its response.
    fn awaits_a_response(&self) -> bool {
        let is_open = |(expected, &received): (&Expected, &bool)| {
            received && (expected.response.as_ref()).is_some_and(|it| it.0 >= self.printed)
        };
        self.script.messages.iter().zip(&self.received).any(is_open)
    }

    /// A client may answer omp's requests in any order, and go on while it owes an answer. But a
    /// request that overtakes another would leave both sides waiting.
    fn counterpart(&self, got: &Value) -> Option<usize> {
        let (kind, due) = (Kind::of(got), self.awaited()?);
        let may_be_early = kind != Kind::Request || due.kind == Kind::Response;
        let all = self.script.messages.iter().enumerate().skip(self.next);
        let open = all.filter(|&(index, _)| !self.received[index]);
        let in_time = open.take_while(|&(index, expected)| {
            may_be_early || index == self.next || expected.sent_at <= self.printed
        });
        let mut fitting = in_time.filter(|(_, expected)| expected.fits(got));
        let session = &got["params"]["sessionId"];
        let in_its_session = |(_, expected): &(usize, &Expected)| {
            (expected.message.as_ref()).is_none_or(|it| it.body["params"]["sessionId"] == *session)
        };
        let found = fitting.clone().find(in_its_session).or(fitting.next());
        found.map(|(index, _)| index)
    }
}

/// With its line feed, if it has one.
fn first_line(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1)]
}
