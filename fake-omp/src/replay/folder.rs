//! Finds, in a folder of recorded calls, the one that is being made: by its arguments, then by its
//! prompt or its client's commands, and among equals by their order.

use std::io::{self, BufRead, Write};
use std::path::{Path, PathBuf};

use ompkit_protocol::{file, json};
use serde_json::Value;

use super::cues::CommandLine;
use super::likeness::{Comparer, Likeness, split_arguments, without_ids};
use super::order::Order;
use super::{Error, play, question, quote, rpc, waited_for_stdin};
use crate::recording::{self, MAX_FILE_BYTES, Recording, Stream, lines};

/// Sessions of RPC or ACP mode are told apart by at most so many commands.
const MAX_COMMANDS_COMPARED: usize = 16;

struct Call {
    name: String,
    recording: Recording,
    /// To the call that is being made, as far as that has been seen.
    likeness: Likeness,
}

impl Call {
    fn comparer(&self) -> Comparer {
        Comparer(self.recording.header.masked)
    }

    fn prompt(&self) -> String {
        String::from_utf8_lossy(&self.recording.bytes[Stream::Stdin]).into_owned()
    }

    fn command(&self, index: usize) -> Option<CommandLine> {
        CommandLine::all(&self.recording.bytes[Stream::Stdin]).nth(index)
    }
}

/// The call to replay, and how far the choosing has got with it.
pub(super) struct Choice {
    pub(super) recording: Recording,
    /// The client's commands that have been read.
    pub(super) commands_read: Vec<u8>,
    /// The lines of stdout that have been printed.
    pub(super) lines_printed: usize,
}

impl From<Recording> for Choice {
    fn from(recording: Recording) -> Self {
        Self {
            recording,
            commands_read: Vec::new(),
            lines_printed: 0,
        }
    }
}

pub(super) struct Folder {
    path: PathBuf,
    /// Those that may still be the call being made, in the order recorded.
    calls: Vec<Call>,
    recorded_count: usize,
    /// Why a call could not be read. It matters only if no other fits.
    damage: Option<String>,
}

impl Folder {
    /// `None` if it is no folder of several calls.
    pub(super) fn open(path: &Path) -> Option<Self> {
        let paths = recording::calls(path);
        if paths.len() < 2 || recording::is_recording(path) {
            return None;
        }
        let mut folder = Self {
            path: path.to_owned(),
            calls: Vec::new(),
            recorded_count: paths.len(),
            damage: None,
        };
        for path in paths {
            match Recording::load(&path) {
                Ok(recording) => folder.calls.push(Call {
                    name: path.file_name()?.to_string_lossy().into(),
                    recording,
                    likeness: Likeness::Same,
                }),
                Err(error) => folder.damage = Some(error.to_string()),
            }
        }
        Some(folder)
    }

    /// `stdin` is `None` where it is a terminal, which is never read.
    pub(super) fn choose(
        mut self,
        args: &[String],
        stdin: Option<&mut dyn BufRead>,
        stdout: &mut dyn Write,
        stderr: &mut dyn Write,
    ) -> Result<Choice, Error> {
        if question(args).is_some() && !self.calls.is_empty() {
            return Ok(self.asked_the_same(args).into());
        }
        let by_arguments =
            |call: &Call| call.comparer().arguments(&call.recording.header.args, args);
        if !self.narrow(by_arguments) {
            return Err(self.miss(|call| arguments_difference(call, args)));
        }
        let (mut commands_read, mut lines_printed) = (Vec::new(), 0);
        match stdin {
            Some(stdin) if self.calls[0].recording.is_conversation() => {
                self.narrow_by_commands(stdin, stdout, &mut commands_read, &mut lines_printed)?;
            }
            Some(stdin)
                if self
                    .calls
                    .iter()
                    .any(|call| waited_for_stdin(&call.recording)) =>
            {
                let prompt = file::read_all(stdin, MAX_FILE_BYTES)?;
                self.narrow_by_prompt(&String::from_utf8_lossy(&prompt), args, stderr)?;
            }
            _ => {}
        }
        Ok(Choice {
            recording: self.next_in_order()?,
            commands_read,
            lines_printed,
        })
    }

    /// For `--version` or `--help`: a call that asked it too, or else one that knows the version.
    fn asked_the_same(mut self, args: &[String]) -> Recording {
        let rank = |Call { recording, .. }: &Call| {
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
    fn narrow(&mut self, compare: impl Fn(&Call) -> Likeness) -> bool {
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

    fn narrow_by_prompt(
        &mut self,
        prompt: &str,
        args: &[String],
        stderr: &mut dyn Write,
    ) -> Result<(), Error> {
        if self.narrow(|call| call.comparer().text(&call.prompt(), prompt)) {
            return Ok(());
        }
        let difference = |call: &Call| text_difference(call, "the prompt", &call.prompt(), prompt);
        let has_these_arguments = |call: &Call| call.recording.header.args == args;
        if self
            .calls
            .iter()
            .filter(|call| has_these_arguments(call))
            .count()
            != 1
        {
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
            let given = rpc::read_command(stdin)?;
            let fits = self.narrow(|call| match (call.command(index), &given) {
                (Some(recorded), Some(given)) => {
                    call.comparer().command(&recorded.body, &given.body)
                }
                (None, None) => Likeness::Same,
                _ => Likeness::Different,
            });
            let Some(given) = given else {
                break;
            };
            if !fits {
                let error = self.miss(|call| command_difference(call, index, &given));
                rpc::answer_with_error(&given, &error, stdout);
                return Err(error);
            }
            commands_read.extend(format!("{}\n", given.text).bytes());
        }
        Ok(())
    }

    /// What each of several sessions prints before it waits for its `index`th command, if they all
    /// do wait and print the same.
    fn common_output(&self, commands_read: &[u8], index: usize) -> Option<Vec<u8>> {
        let output_of = |call: &Call| {
            let waits = call.command(index).is_some() || rpc::waited_for_end(&call.recording);
            let mut output = Vec::new();
            // It stops with an error where it lacks a command.
            let _ = play(
                &call.recording,
                None,
                &mut &*commands_read,
                &mut output,
                &mut io::sink(),
            );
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
        let begins_so = |call: &Call| {
            let recorded = frames_without_ids(&call.recording.bytes[Stream::Stdout]);
            recorded
                .take(lines(&longest).count())
                .eq(frames_without_ids(&longest))
        };
        self.calls.iter().all(begins_so).then_some(longest)
    }

    fn next_in_order(mut self) -> Result<Recording, Error> {
        let closest = self.calls.iter().map(|call| call.likeness).min();
        self.calls.sort_by_key(|call| call.likeness);
        let alike: Vec<&str> = self.calls.iter().map(|call| &call.name[..]).collect();
        let best = self
            .calls
            .iter()
            .filter(|call| Some(call.likeness) == closest);
        let best = &alike[..best.count()];
        let take = || Order::of(&self.path)?.take(best, &alike);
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
        Ok(self.calls.swap_remove(index).recording)
    }

    fn miss(&self, difference: impl Fn(&Call) -> Difference) -> Error {
        let differences = self.calls.iter().map(|call| (call, difference(call)));
        let nearest = differences.min_by_key(|(_, difference)| difference.size);
        let nearest = nearest.map(|(call, Difference { words, .. })| {
            format!("\n  the nearest is {}, in which {words}", call.name)
        });
        let damage = (self.damage.iter()).map(|why| format!("\n  one cannot be read: {why}"));
        Error::NoSuchCall {
            folder: self.path.clone(),
            count: self.recorded_count,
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

/// How a recorded call differs from the one being made.
struct Difference {
    /// For choosing the nearest call: how many parts differ, and how much text.
    size: (usize, usize),
    /// They follow "in which".
    words: String,
}

fn arguments_difference(call: &Call, args: &[String]) -> Difference {
    let (mut recorded, _) = split_arguments(&call.recording.header.args);
    let (mut given, _) = split_arguments(args);
    given.retain(|given| {
        let is_alike =
            |recorded: &&str| call.comparer().text(recorded, given) != Likeness::Different;
        let alike = recorded.iter().position(is_alike);
        alike.map(|index| recorded.remove(index)).is_none()
    });
    let list = |words: &[&str]| Vec::from_iter(words.iter().map(|word| quote(word))).join(" ");
    let words = match (&recorded[..], &given[..]) {
        ([], []) => "the arguments stand in another order".into(),
        ([recorded], [given]) => return text_difference(call, "an argument", recorded, given),
        ([], given) => format!("the arguments lack {}", list(given)),
        (recorded, []) => format!("the arguments also have {}", list(recorded)),
        (recorded, given) => format!(
            "the arguments have {} where this call has {}",
            list(recorded),
            list(given)
        ),
    };
    Difference {
        size: (recorded.len() + given.len(), 0),
        words,
    }
}

fn command_difference(call: &Call, index: usize, given: &CommandLine) -> Difference {
    let (recorded, name) = (call.command(index), format!("command {}", index + 1));
    // The id would always be the first difference.
    let shown = |command: &CommandLine| without_ids(command.body.clone()).to_string();
    text_difference(
        call,
        &name,
        &recorded.as_ref().map(shown).unwrap_or_default(),
        &shown(given),
    )
}

fn text_difference(call: &Call, name: &str, recorded: &str, given: &str) -> Difference {
    let [recorded, given] = call.comparer().first_difference(recorded, given);
    let ends = recorded.bytes().rev().zip(given.bytes().rev());
    let common_end = ends.take_while(|(a, b)| a == b).count();
    Difference {
        size: (1, recorded.len() + given.len() - 2 * common_end),
        words: format!(
            "{name} has {} where this call has {}",
            quote(recorded),
            quote(given)
        ),
    }
}
