//! Finds, in a folder of recorded calls, the one that is being made: by its arguments, its scenario,
//! and its prompt or its client's commands, and among equals by their order.

use std::io::{BufRead, Write};
use std::path::{Path, PathBuf};

use ompkit_protocol::{file, json};
use serde_json::Value;

use super::conversation::{CallChoice, rehearsal};
use super::cues::ClientLine;
use super::difference::{self, Difference};
use super::likeness::{Comparer, Likeness, without_ids};
use super::order::Order;
use super::setup::{self, Setup};
use super::{Error, Strictness, messages, question, waited_for_stdin};
use crate::shared::recording::{self, Header, MAX_FILE_BYTES, Played, Recording, Stream, lines};

/// Sessions of RPC or ACP mode are told apart by at most so many commands.
const MAX_COMMANDS_COMPARED: usize = 16;

struct ListedCall {
    name: String,
    recording: Recording,
    comparer: Comparer,
    /// To the call that is being made, as far as that has been seen.
    likeness: Likeness,
}

impl ListedCall {
    fn played(&self) -> Option<&Played> {
        self.recording.header.played.as_ref()
    }

    fn prompt(&self) -> String {
        String::from_utf8_lossy(&self.recording.bytes[Stream::Stdin]).into_owned()
    }

    fn command(&self, index: usize) -> Option<ClientLine> {
        ClientLine::all(&self.recording.bytes[Stream::Stdin]).nth(index)
    }
}

pub(super) struct RecordingsFolder {
    path: PathBuf,
    strictness: Strictness,
    /// The recorded calls that may still be the call being made, in the order recorded.
    calls: Vec<ListedCall>,
    recorded_count: usize,
    /// Why a call could not be read. It matters only if no other fits.
    damage: Option<String>,
}

impl RecordingsFolder {
    /// `None` if there is no call to choose or to compare. With any `names`, only those are looked at.
    pub(super) fn open(
        path: &Path,
        strictness: Strictness,
        names: &[&str],
    ) -> Result<Option<Self>, Error> {
        let is_strict = strictness == Strictness::Strict;
        let mut paths = match strictness {
            _ if recording::is_recording(path) => Vec::new(),
            _ if !names.is_empty() => names.iter().map(|it| path.join(it)).collect(),
            Strictness::Lenient => recording::calls(path),
            Strictness::Strict => recording::expected_calls(path),
        };
        if !is_strict && paths.len() < 2 {
            return Ok(None);
        } else if paths.is_empty() {
            paths.push(path.to_owned());
        }
        let mut folder = Self {
            path: path.to_owned(),
            strictness,
            calls: Vec::new(),
            recorded_count: paths.len(),
            damage: None,
        };
        for path in paths {
            let loaded = match strictness {
                Strictness::Lenient => Recording::load(&path),
                // The damaged one may be of this call, and another would be given in its place.
                Strictness::Strict => Ok(Recording::load_intact(&path)?),
            };
            match loaded {
                Ok(recording) => folder.calls.push(ListedCall {
                    name: path.file_name().unwrap_or_default().display().to_string(),
                    comparer: Comparer::of(&recording.header, strictness),
                    recording,
                    likeness: Likeness::Same,
                }),
                Err(error) => folder.damage = Some(error.to_string()),
            }
        }
        let is_bare = |call: &ListedCall| call.recording.header == Header::of(Vec::new());
        let has_nothing_to_compare = is_strict && matches!(&folder.calls[..], [it] if is_bare(it));
        Ok((!has_nothing_to_compare).then_some(folder))
    }

    /// `stdin` is `None` where it is a terminal, which is never read.
    pub(super) fn choose(
        mut self,
        args: &[String],
        stdin: Option<&mut dyn BufRead>,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<CallChoice, Error> {
        if question(args).is_some() && !self.calls.is_empty() {
            return Ok(self.asked_the_same(args).into());
        }
        if !self.narrow(|call| call.comparer.arguments(&call.recording.header.args, args)) {
            return Err(self.miss(|call| difference::of_arguments(&call.recording.header, args)));
        }
        self.narrow_by_scenario()?;
        self.narrow_by_files(args)?;
        let (mut commands_read, mut lines_printed) = (Vec::new(), 0);
        let is_conversation = self.calls[0].recording.is_conversation();
        let takes_prompt = self.calls.iter().any(|call| {
            // A plugin may print before omp has read the prompt.
            let had_prompt =
                || messages::waited_for_end(&call.recording) && !call.prompt().is_empty();
            waited_for_stdin(&call.recording) || self.is_strict() && had_prompt()
        });
        match stdin {
            Some(stdin) if is_conversation => {
                self.narrow_by_commands(stdin, stdout, &mut commands_read, &mut lines_printed)?;
            }
            Some(stdin) if takes_prompt => {
                let prompt = file::read_all(stdin, MAX_FILE_BYTES)?;
                self.narrow_by_prompt(&String::from_utf8_lossy(&prompt), args, stderr)?;
            }
            None if self.is_strict() && !is_conversation => {
                self.narrow_by_prompt("", args, stderr)?
            }
            _ => {}
        }
        let recording = self.take_next_in_order()?;
        // A lenient replay plays on through another prompt, and so has no use for them.
        let has_alternatives = self.is_strict() && is_conversation;
        let others = self.calls.into_iter().filter(|_| has_alternatives);
        Ok(CallChoice {
            recording,
            alternatives: others.map(|call| call.recording).collect(),
            commands_read,
            lines_printed,
        })
    }

    fn is_strict(&self) -> bool {
        self.strictness == Strictness::Strict
    }

    /// For `--version` or `--help`: a call that asked it too, or else one that knows the version.
    fn asked_the_same(mut self, args: &[String]) -> Recording {
        let rank = |ListedCall { recording, .. }: &ListedCall| {
            let recorded = &recording.header.args;
            let is_other_question = question(recorded) != question(args);
            (
                recorded != args,
                is_other_question,
                recording.omp_version().is_none(),
            )
        };
        self.calls.sort_by_key(rank);
        self.calls.swap_remove(0).recording
    }

    /// Keeps the calls that fit. If none does, all stay, and the answer is no.
    fn narrow(&mut self, compare: impl Fn(&ListedCall) -> Likeness) -> bool {
        let likenesses: Vec<Likeness> = self.calls.iter().map(compare).collect();
        let any_fits = likenesses.iter().any(|&each| each != Likeness::Different);
        if any_fits {
            for (call, likeness) in self.calls.iter_mut().zip(likenesses) {
                call.likeness = call.likeness.max(likeness);
            }
            self.calls
                .retain(|call| call.likeness != Likeness::Different);
        }
        any_fits
    }

    /// A recording that does not say what it played fits any scenario.
    fn narrow_by_scenario(&mut self) -> Result<(), Error> {
        if self.calls.iter().all(|call| call.played().is_none()) {
            return Ok(());
        }
        let setup = match Setup::of_process() {
            Ok(Some(setup)) if setup.is_named() || self.is_strict() => setup,
            Err(why) if self.is_strict() => return Err(Error::Scenario(why)),
            _ => return Ok(()),
        };
        let ranks = self.calls.iter().filter_map(|it| setup.rank(it.played()?));
        let best = ranks.min();
        let fits = self.narrow(|call| match call.played() {
            None => Likeness::Alike,
            Some(played) if best.is_some() && setup.rank(played) == best => Likeness::Same,
            Some(_) => Likeness::Different,
        });
        if fits || !self.is_strict() {
            return Ok(());
        }
        Err(self.miss(|_| Difference {
            size: (0, 0),
            words: "another scenario was played; record again if this one is new or changed".into(),
        }))
    }

    fn narrow_by_files(&mut self, args: &[String]) -> Result<(), Error> {
        let given = setup::prompt_files(args);
        let fits = self.narrow(|call| {
            let played = call.played();
            played.map_or(Likeness::Same, |it| call.comparer.files(&it.files, &given))
        });
        if fits || !self.is_strict() {
            return Ok(());
        }
        Err(self.miss(|call| {
            let recorded = call
                .played()
                .map(|it| it.files.join("\n"))
                .unwrap_or_default();
            difference::of_texts(&call.recording.header, &recorded, &given.join("\n"))
                .of_part("the file of a prompt")
        }))
    }

    fn narrow_by_prompt(
        &mut self,
        prompt: &str,
        args: &[String],
        stderr: &mut dyn Write,
    ) -> Result<(), Error> {
        if self.narrow(|call| call.comparer.text(&call.prompt(), prompt)) {
            return Ok(());
        }
        let difference = |call: &ListedCall| {
            difference::of_texts(&call.recording.header, &call.prompt(), prompt)
                .of_part("the prompt")
        };
        let has_these_arguments = |call: &ListedCall| call.recording.header.args == args;
        let namesakes = self.calls.iter().filter(|call| has_these_arguments(call));
        if self.is_strict() || namesakes.count() != 1 {
            return Err(self.miss(difference));
        }
        // Its arguments alone name one call, as the path of a recording does.
        self.calls.retain(has_these_arguments);
        let call = &self.calls[0];
        let note = format!("in {}, {}", call.name, difference(call).words);
        super::note(&note, stderr);
        Ok(())
    }

    /// Plays the sessions for as long as they print the same, and drops those that were sent other
    /// commands than the caller sends.
    fn narrow_by_commands(
        &mut self,
        stdin: &mut dyn BufRead,
        stdout: &mut dyn Write,
        commands_read: &mut Vec<u8>,
        lines_printed: &mut usize,
    ) -> Result<(), Error> {
        for index in 0..MAX_COMMANDS_COMPARED {
            let Some(output) = self.common_output(commands_read, index) else {
                break;
            };
            for line in lines(&output).skip(*lines_printed) {
                stdout.write_all(&output[line])?;
                *lines_printed += 1;
            }
            let given = messages::read_command(stdin)?;
            let fits = self.narrow(|call| match (call.command(index), &given) {
                (Some(recorded), Some(given)) => call.comparer.command(&recorded.body, &given.body),
                (None, None) => Likeness::Same,
                _ => Likeness::Different,
            });
            let Some(given) = given else {
                break;
            };
            if !fits {
                let error = self.miss(|call| {
                    let (header, recorded) = (&call.recording.header, call.command(index));
                    difference::of_commands(header, recorded.as_ref(), &given)
                        .of_part(&format!("command {}", index + 1))
                });
                messages::answer_with_error(&given, &error, stdout);
                return Err(error);
            }
            commands_read.extend(format!("{}\n", given.text).bytes());
        }
        Ok(())
    }

    /// What each of several sessions prints before it waits for its `index`th command, if they all
    /// do wait and print the same.
    fn common_output(&self, commands_read: &[u8], index: usize) -> Option<Vec<u8>> {
        let output_of = |call: &ListedCall| {
            let waits = call.command(index).is_some() || messages::waited_for_end(&call.recording);
            // A rehearsal stops with an error where it lacks a command.
            let (_, output) = rehearsal(&call.recording, self.strictness, commands_read);
            waits.then_some(output)
        };
        if self.calls.len() < 2 {
            return None;
        }
        // A client that sent a command early in one session may wait for more in another.
        let outputs: Vec<Vec<u8>> = self.calls.iter().map(output_of).collect::<Option<_>>()?;
        let longest = outputs
            .into_iter()
            .max_by_key(|output| lines(output).count())?;
        let begins_so = |call: &ListedCall| {
            let recorded = frames_without_ids(&call.recording.bytes[Stream::Stdout]);
            recorded
                .take(lines(&longest).count())
                .eq(frames_without_ids(&longest))
        };
        self.calls.iter().all(begins_so).then_some(longest)
    }

    fn take_next_in_order(&mut self) -> Result<Recording, Error> {
        let closest = self.calls.iter().map(|call| call.likeness).min();
        self.calls.sort_by_key(|call| call.likeness);
        let alike: Vec<&str> = self.calls.iter().map(|call| &call.name[..]).collect();
        let best = self.calls.iter().filter(|it| Some(it.likeness) == closest);
        let callers: Vec<_> = best.map(|call| call.played()?.caller.as_deref()).collect();
        let best = &alike[..callers.len()];
        let take = || Order::of(&self.path)?.take(best, &callers, &alike);
        let index = match best {
            // One call may be replayed any number of times, also where nothing can be written.
            [_] => {
                let _ = (alike.len() > 1).then(take);
                0
            }
            _ => take().map_err(Error::Order)?.ok_or_else(|| Error::UsedUp {
                folder: self.path.clone(),
                calls: best.join(", "),
            })?,
        };
        Ok(self.calls.remove(index).recording)
    }

    fn miss(&self, difference: impl Fn(&ListedCall) -> Difference) -> Error {
        let differences = self.calls.iter().map(|call| (call, difference(call)));
        let nearest = differences.min_by_key(|(_, difference)| difference.size);
        let nearest = nearest.map(|(call, Difference { words, .. })| {
            format!("\n  the nearest is {}, in which {words}", call.name)
        });
        let damage = self
            .damage
            .iter()
            .map(|why| format!("\n  one cannot be read: {why}"));
        Error::NoSuchCall {
            folder: self.path.clone(),
            count: recording::calls(&self.path).len().max(self.recorded_count),
            details: nearest.into_iter().chain(damage).collect(),
        }
    }
}

/// omp makes up the id of each of its requests anew.
fn frames_without_ids(output: &[u8]) -> impl Iterator<Item = Value> {
    let frame = move |line| {
        let line: &[u8] = &output[line];
        without_ids(json::parse(line).unwrap_or_else(|_| Value::from(line)))
    };
    lines(output).map(frame)
}
