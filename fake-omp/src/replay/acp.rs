//! The dialect of ACP mode: messages may come in another order than was recorded, and the output
//! carries the caller's ids and folder.

mod masked;
mod renames;
mod script;

use std::collections::HashMap;
use std::io::Write;

use serde_json::{Value, json};

use super::cues::ClientLine;
use super::likeness::{Comparer, Likeness, without_ids};
use super::messages::{describe, waited_for_end, with_id};
use super::player::Dialect;
use super::{Error, Strictness, clip, difference, note};
use crate::shared::recording::{Event, Masked, Recording, Stream};
use masked::{MaskSigns, MaskedRequest};
use renames::Renames;
use script::{Expected, MessageKind, RecordedDialogue};

pub(super) struct Acp<'a> {
    recording: &'a Recording,
    strictness: Strictness,
    script: RecordedDialogue,
    /// Which of the script's messages have come. All before `next` have.
    received: Vec<bool>,
    next: usize,
    /// The caller's id for a response, by where that begins in stdout.
    ids: HashMap<usize, Value>,
    renames: Renames,
    mask_signs: MaskSigns,
    /// A request with masked text was held back, so the client's answers are not the recorded ones.
    has_withheld: bool,
}

impl Dialect for Acp<'_> {
    fn cue(&self) -> Option<usize> {
        Some(self.due()?.cue)
    }

    fn awaited(&self) -> Option<String> {
        let (number, count) = (self.next + 1, self.script.messages.len());
        Some(format!(
            "message {number} of {count} should be {}",
            self.due()?
        ))
    }

    fn receive(
        &mut self,
        got: &ClientLine,
        place: usize,
        stderr: &mut dyn Write,
    ) -> Result<(), Error> {
        let Some(index) = self.counterpart(&got.body, place) else {
            if self.is_harmless(&got.body, place) {
                return Ok(());
            }
            let wanted = self
                .awaited()
                .unwrap_or_else(|| "the recording has no more messages".into());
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
            let is_comparable = !(self.has_withheld && expected.kind == MessageKind::Response);
            if is_comparable
                && Comparer::of(header, self.strictness).value(&was, &is) == Likeness::Different
            {
                let words = difference::of_commands(header, Some(recorded), got).words;
                let why = format!("in message {}, the recording has {words}", index + 1);
                self.strictness.differs(why, got, stderr)?;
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

    fn advance(
        &mut self,
        place: usize,
        end: usize,
        ready: &mut Vec<u8>,
        stderr: &mut dyn Write,
    ) -> Result<usize, Error> {
        let bytes = &self.recording.bytes[Stream::Stdout];
        let is_line_start = place == 0 || bytes[place - 1] == b'\n';
        // A line that must be changed goes out whole. Any other keeps its recorded pieces.
        if let Some(line) = is_line_start.then(|| first_line(&bytes[place..]))
            && let Some(changed) = self.changed(line, place, stderr)?
        {
            ready.extend(changed);
            return Ok(place + line.len());
        }
        let piece = first_line(&bytes[place..end]);
        ready.extend(piece);
        Ok(place + piece.len())
    }

    /// Many clients end an agent with a signal, and take an earlier exit for a crash.
    fn reads_to_the_end(&self) -> bool {
        let is_signal = |event: &Event| matches!(event, Event::Signalled { .. });
        waited_for_end(self.recording) || self.recording.events().any(is_signal)
    }

    fn lets_client_leave(&self) -> bool {
        true
    }
}

impl<'a> Acp<'a> {
    pub(super) fn new(recording: &'a Recording, strictness: Strictness) -> Self {
        let script = RecordedDialogue::of(recording);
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
        }
    }

    fn due(&self) -> Option<&Expected> {
        self.script.messages.get(self.next)
    }

    /// What is printed for the line at `place`, if that is not the line itself.
    fn changed(
        &mut self,
        line: &[u8],
        place: usize,
        stderr: &mut dyn Write,
    ) -> Result<Option<Vec<u8>>, Error> {
        let answered = self.ids.get(&place).map(|id| with_id(line, Some(id)));
        let renamed = self.renames.apply(answered.as_deref().unwrap_or(line));
        let changed = renamed.or(answered);
        let shown = changed.as_deref().unwrap_or(line);
        match self.mask_signs.request_on(shown) {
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

    /// Whether omp would have printed the same with this message, which the recording lacks.
    fn is_harmless(&self, got: &Value, place: usize) -> bool {
        match MessageKind::of(got) {
            MessageKind::Notification if got["method"] == "session/cancel" => {
                !(self.script.is_timed && self.awaits_a_response(place))
            }
            MessageKind::Notification => true,
            // A response to a request that the recorded client left open. omp's ids are numbers.
            MessageKind::Response => got["id"].is_number(),
            MessageKind::Request | MessageKind::Malformed => false,
        }
    }

    /// Whether a request that has come is still without its response.
    fn awaits_a_response(&self, place: usize) -> bool {
        let is_open = |(expected, &received): (&Expected, &bool)| {
            received && expected.response.as_ref().is_some_and(|it| it.0 >= place)
        };
        self.script.messages.iter().zip(&self.received).any(is_open)
    }

    /// A client may answer omp's requests in any order, and go on while it owes an answer. But a
    /// request that overtakes another would leave both sides waiting.
    fn counterpart(&self, got: &Value, place: usize) -> Option<usize> {
        let (kind, due) = (MessageKind::of(got), self.due()?);
        let may_be_early = kind != MessageKind::Request || due.kind == MessageKind::Response;
        let all = self.script.messages.iter().enumerate().skip(self.next);
        let open = all.filter(|&(index, _)| !self.received[index]);
        let in_time = open.take_while(|&(index, expected)| {
            may_be_early || index == self.next || expected.sent_at <= place
        });
        let mut fitting = in_time.filter(|(_, expected)| expected.fits(got));
        let session = &got["params"]["sessionId"];
        let in_its_session = |(_, expected): &(usize, &Expected)| {
            expected
                .message
                .as_ref()
                .is_none_or(|it| it.body["params"]["sessionId"] == *session)
        };
        let found = fitting.clone().find(in_its_session).or(fitting.next());
        found.map(|(index, _)| index)
    }
}

/// With its line feed, if it has one.
fn first_line(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(b'\n', bytes).map_or(bytes.len(), |at| at + 1)]
}
