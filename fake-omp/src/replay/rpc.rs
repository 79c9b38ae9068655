//! The dialect of RPC mode: commands come in the recorded order, and responses carry the caller's ids.

use std::collections::{HashMap, VecDeque};
use std::io::Write;

use ompkit_protocol::text::inert_line;
use serde_json::Value;

use super::cues::{ClientLine, CuedCommand, CuedFrame, cued_commands, frames};
use super::likeness::{Comparer, Likeness};
use super::messages::{describe, waited_for_end, with_id};
use super::player::Dialect;
use super::questions::RecordedQuestions;
use super::{Error, Strictness, clip};
use crate::shared::json;
use crate::shared::mask::Masker;
use crate::shared::recording::{Recording, Stream};

pub(super) struct Rpc<'a> {
    recording: &'a Recording,
    strictness: Strictness,
    commands: Vec<CuedCommand>,
    commands_read: usize,
    questions: RecordedQuestions,
    frames: VecDeque<CuedFrame>,
    /// From a recorded id, as JSON, to the caller's.
    ids: HashMap<String, Option<Value>>,
}

impl Dialect for Rpc<'_> {
    fn cue(&self) -> Option<usize> {
        let answer = self.questions.next().map(|question| question.cue);
        self.command_cue().into_iter().chain(answer).min()
    }

    fn awaited(&self) -> Option<String> {
        if let Some(question) = self.questions.next()
            && self.command_cue().is_none_or(|cue| question.cue <= cue)
        {
            return Some(question.to_string());
        }
        let wanted = &self.commands.get(self.commands_read)?.command;
        Some(format!("{} should be {}", self.which(), describe(wanted)))
    }

    fn receive(
        &mut self,
        got: &ClientLine,
        _place: usize,
        stderr: &mut dyn Write,
    ) -> Result<(), Error> {
        if self.questions.take_answer(&got.body) {
            return Ok(());
        }
        let wanted = self
            .commands
            .get(self.commands_read)
            .map(|it| &it.command.body);
        let Some(wanted) = wanted.filter(|wanted| wanted["type"] == got.body["type"]) else {
            let none_left = || format!("the recording has no command {}", self.commands_read + 1);
            let awaited = self.awaited().unwrap_or_else(none_left);
            return Err(Error::mismatch(
                format!("{awaited}, but got {}", describe(got)),
                Some(got),
            ));
        };
        if let Some(difference) = self.difference(wanted, &got.body) {
            let why = format!("in {}, {difference}", self.which());
            self.strictness.differs(why, got, stderr)?;
        }
        if let Some(id) = wanted.get("id") {
            match got.body.get("id") {
                Some(theirs) if theirs == id => self.ids.remove(&id.to_string()),
                theirs => self.ids.insert(id.to_string(), theirs.cloned()),
            };
        }
        self.commands_read += 1;
        Ok(())
    }

    fn advance(
        &mut self,
        place: usize,
        end: usize,
        ready: &mut Vec<u8>,
        _stderr: &mut dyn Write,
    ) -> Result<usize, Error> {
        let bytes = &self.recording.bytes[Stream::Stdout];
        if let Some(frame) = self.frames.pop_front_if(|frame| frame.place.start <= place) {
            let Some(id) = frame.id.and_then(|id| self.ids.get(&id.to_string())) else {
                return Ok(place);
            };
            ready.extend(with_id(&bytes[frame.place.clone()], id.as_ref()));
            return Ok(frame.place.end);
        }
        let next_frame = self.frames.front().map(|frame| frame.place.start);
        let end = self
            .cue()
            .into_iter()
            .chain(next_frame)
            .fold(end, usize::min);
        ready.extend(&bytes[place..end]);
        Ok(end)
    }

    fn reads_to_the_end(&self) -> bool {
        waited_for_end(self.recording)
    }

    fn lets_client_leave(&self) -> bool {
        false
    }
}

impl<'a> Rpc<'a> {
    pub(super) fn new(recording: &'a Recording, strictness: Strictness) -> Self {
        let frames = frames(&recording.bytes[Stream::Stdout]);
        Self {
            recording,
            strictness,
            commands: cued_commands(recording, &frames),
            commands_read: 0,
            questions: RecordedQuestions::of(recording),
            frames: frames.into(),
            ids: HashMap::new(),
        }
    }

    fn command_cue(&self) -> Option<usize> {
        Some(self.commands.get(self.commands_read)?.cue)
    }

    fn which(&self) -> String {
        format!(
            "command {} of {}",
            self.commands_read + 1,
            self.commands.len()
        )
    }

    /// The first field in which two commands of one type differ.
    fn difference(&self, recorded: &Value, got: &Value) -> Option<String> {
        // Of a bare stream's commands only the types are known.
        if self.recording.bytes[Stream::Stdin].is_empty() {
            return None;
        }
        let comparer = Comparer::of(&self.recording.header, self.strictness);
        let mut keys = recorded.as_object()?.keys().chain(got.as_object()?.keys());
        let key = keys.find(|key| {
            *key != "id" && comparer.field(key, &recorded[key], &got[key]) == Likeness::Different
        })?;
        let [recorded, got] = [recorded, got].map(|command| {
            // The masker needs the key, which may be the only sign of a secret.
            let field = Masker::default().text(&serde_json::json!({key: command[key]}).to_string());
            let value = &field[json::to_string(key).len() + "{:".len()..field.len() - 1];
            clip(value)
        });
        Some(format!(
            "{} is {got} but was recorded as {recorded}",
            inert_line(key)
        ))
    }
}
