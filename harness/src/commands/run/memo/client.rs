//! The caller's side of a call: its streams, its logs and its files, whoever plays.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::mem::discriminant;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, SystemTime};

use fake_omp::shared::journal::{self, Journal};
use fake_omp::shared::notes::Note;
use fake_omp::shared::trace::{self, Stream};
use ompkit_protocol::text::decode;
use serde_json::Value;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

use super::disk::Restored;
use super::launch::CallStart;
use super::renames::Renames;
use super::sessions::counterpart;
use super::step::{ClientAction, StoredBytes, TapeStep};
use super::view::View;

/// Lines that may wait to be dealt with. Beyond that their writer waits, as at a full pipe.
const BACKLOG: usize = 256;

pub(super) enum Heard {
    Input(ClientAction),
    /// A signal that real omp has been given already.
    Forwarded(i32),
    Omp(io::Result<TapeStep>),
}

pub(super) struct CallerSide<'a> {
    launch: &'a CallStart<'a>,
    pub(super) view: View<'a>,
    /// Each input, with how many of `given` came before it.
    pub(super) inputs: Vec<(ClientAction, usize)>,
    /// The lines and notes that it has been given.
    given: Vec<TapeStep>,
    /// Of those, the places of the ones that the present player has yet to come to, with their kinds.
    owed: Vec<(usize, String)>,
    pub(super) sessions: Vec<String>,
    restored: Restored,
    journal: Journal,
    pub(super) sender: SyncSender<Heard>,
    receiver: Receiver<Heard>,
    /// Real omp runs, and gets the signals.
    pub(super) is_live: Arc<AtomicBool>,
    pub(super) has_stopped_reading: Arc<AtomicBool>,
}

impl<'a> CallerSide<'a> {
    pub(super) fn new(launch: &'a CallStart<'a>) -> Self {
        let (sender, receiver) = sync_channel(BACKLOG);
        Self {
            launch,
            view: View::of(launch),
            inputs: Vec::new(),
            given: Vec::new(),
            owed: Vec::new(),
            sessions: Vec::new(),
            restored: Restored::default(),
            journal: Journal::new(&launch.line, None),
            sender,
            receiver,
            is_live: Arc::default(),
            has_stopped_reading: Arc::default(),
        }
    }

    pub(super) fn listen(&self) -> io::Result<()> {
        journal::create().map_err(io::Error::other)?;
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
        let (sender, is_live) = (self.sender.clone(), Arc::clone(&self.is_live));
        thread::spawn(move || {
            let ours = signals
                .forever()
                .filter(|_| !is_live.load(Ordering::SeqCst));
            ours.map(|it| sender.send(Heard::Input(ClientAction::Signal(it))))
                .all(|it| it.is_ok())
        });
        let (line, sender) = (&self.launch.line, self.sender.clone());
        let is_print = line.mode.is_print();
        if !(is_print && line.runs_a_session()) {
            self.finish()?;
        }
        if line.runs_a_session() {
            thread::spawn(move || read_stdin(is_print, |it| drop(sender.send(Heard::Input(it)))));
        }
        Ok(())
    }

    /// A call that ended before it read stdin has its line in the journal too.
    pub(super) fn finish(&self) -> io::Result<()> {
        self.journal.write(None).map_err(io::Error::other)
    }

    /// `None` if nothing happens in that time.
    pub(super) fn next(&mut self, within: Option<Duration>) -> io::Result<Option<Heard>> {
        let heard = match within {
            Some(within) => self.receiver.recv_timeout(within).ok(),
            None => self.receiver.recv().ok(),
        };
        if let Some(Heard::Input(input)) = &heard {
            let written = match input {
                ClientAction::Sent(StoredBytes(sent)) if self.launch.line.mode.is_print() => {
                    self.journal.write(Some(&decode(sent)))
                }
                ClientAction::Sent(StoredBytes(line)) => journal::write_command(line),
                _ => Ok(()),
            };
            written.map_err(io::Error::other)?;
            if !self.is_live.load(Ordering::SeqCst) {
                self.view.hear(input);
            }
            self.inputs.push((input.clone(), self.given.len()));
        }
        Ok(heard)
    }

    /// For a new player, which starts from nothing.
    pub(super) fn begin_again(&mut self) -> io::Result<()> {
        self.owed = self.given.iter().map(kind).enumerate().collect();
        self.restored.undo()
    }

    /// Whether the present player has printed all that the client had before this input.
    pub(super) fn is_ready_for(&self, input: usize) -> bool {
        !self
            .owed_before(input)
            .any(|it| matches!(it, TapeStep::Stdout(_)))
    }

    /// Whether the client had a response before this input that the present player still owes. Unlike
    /// other frames it is sure to come, however slow the machine, and the input may name what it brings.
    pub(super) fn owes_response_before(&self, input: usize) -> bool {
        self.owed_before(input).any(is_response)
    }

    /// What the client had before this input, and the present player has yet to come to.
    fn owed_before(&self, input: usize) -> impl Iterator<Item = &TapeStep> {
        let places = self.owed.iter().map(|&(place, _)| place);
        let earlier = places.filter(move |&place| place < self.inputs[input].1);
        earlier.map(|place| &self.given[place])
    }

    /// Sessions get new names in each replay, as they do on real omp.
    pub(super) fn session_names(&mut self, recorded: &[String]) -> Vec<(String, String)> {
        let mut pairs = Vec::new();
        for (at, name) in recorded.iter().enumerate() {
            let known = counterpart(recorded, at, &self.sessions).cloned();
            let new = known.clone().unwrap_or_else(|| fresh_like(name));
            self.sessions.extend(known.is_none().then(|| new.clone()));
            pairs.push((name.clone(), new));
        }
        pairs
    }

    /// Passes on what a player has done, unless an earlier player has.
    pub(super) fn deliver(&mut self, step: &TapeStep, renames: &mut Renames) -> io::Result<()> {
        if !self.owed.is_empty() && !matches!(step, TapeStep::Disk(_)) {
            let wanted = kind(step);
            if let Some(at) = self.owed.iter().position(|(_, kind)| *kind == wanted) {
                let given = &self.given[self.owed.remove(at).0];
                if let (TapeStep::Stdout(new), TapeStep::Stdout(given)) = (step, given) {
                    renames.learn(&new.0, &given.0);
                }
                return Ok(());
            }
        }
        let step = renames.step(step);
        match &step {
            TapeStep::Disk(change) if self.launch.may_write(&change.path) => {
                return self.restored.apply(change);
            }
            TapeStep::Disk(change) => {
                let path = change.path.display();
                let why = format!("a recording would change {path}, which is in no workspace");
                return Err(io::Error::other(why));
            }
            TapeStep::Stdout(StoredBytes(line)) => {
                trace::printed(Stream::Stdout, line);
                self.view.printed.extend(line);
                let mut stdout = io::stdout();
                if stdout
                    .write_all(line)
                    .and_then(|()| stdout.flush())
                    .is_err()
                {
                    self.has_stopped_reading.store(true, Ordering::SeqCst);
                }
            }
            TapeStep::Stderr(StoredBytes(line)) => {
                trace::printed(Stream::Stderr, line);
                // omp goes on without a reader of stderr.
                let _ = io::stderr().write_all(line);
            }
            TapeStep::Note(note) => note.log(&self.launch.home)?,
            TapeStep::Input(_) | TapeStep::Ended(_) => {}
        }
        if !self.is_live.load(Ordering::SeqCst) {
            self.given.push(step);
        }
        Ok(())
    }
}

fn read_stdin(is_print: bool, send: impl Fn(ClientAction)) {
    let mut stdin = io::stdin().lock();
    if is_print {
        let mut prompt = Vec::new();
        if !stdin.is_terminal() {
            // What has come before an error is all that omp would get.
            let _ = stdin.read_to_end(&mut prompt);
        }
        send(ClientAction::Sent(StoredBytes(prompt)));
    } else {
        for_each_line(stdin, |line| {
            send(ClientAction::Sent(line));
            true
        });
    }
    send(ClientAction::Closed);
}

/// Until the stream ends, or `take` says no.
pub(super) fn for_each_line(mut stream: impl BufRead, mut take: impl FnMut(StoredBytes) -> bool) {
    let mut line = Vec::new();
    while stream
        .read_until(b'\n', &mut line)
        .is_ok_and(|length| length > 0)
        && take(StoredBytes(std::mem::take(&mut line)))
    {}
}

/// What two players' steps have in common where they stand for the same thing.
fn kind(step: &TapeStep) -> String {
    const NAMES: [&str; 5] = [
        "/type",
        "/command",
        "/assistantMessageEvent/type",
        "/method",
        "/params/update/sessionUpdate",
    ];
    match step {
        TapeStep::Stdout(StoredBytes(line)) => {
            let frame: Value = serde_json::from_slice(line).unwrap_or_default();
            format!("{:?}", NAMES.map(|it| frame.pointer(it)))
        }
        TapeStep::Note(Note::Ledger(event)) => format!("{event:?}"),
        TapeStep::Note(note) => format!("note {:?}", discriminant(note)),
        step => format!("{:?}", discriminant(step)),
    }
}

/// Whether it answers a command of RPC mode or a request of ACP.
fn is_response(step: &TapeStep) -> bool {
    let TapeStep::Stdout(StoredBytes(line)) = step else {
        return false;
    };
    let frame: Value = serde_json::from_slice(line).unwrap_or_default();
    frame["type"] == "response" || frame["jsonrpc"].is_string() && frame["method"].is_null()
}

/// A new id of a session, or the time as the name of its file has it.
fn fresh_like(name: &str) -> String {
    if name.ends_with('Z') {
        let now = humantime::format_rfc3339_millis(SystemTime::now());
        now.to_string().replace([':', '.'], "-")
    } else {
        uuid::Uuid::now_v7().to_string()
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(r#"{"jsonrpc":"2.0","id":1,"result":{}}"#, true)]
    #[case(r#"{"jsonrpc":"2.0","id":1,"error":{}}"#, true)]
    #[case(r#"{"type":"response","command":"new_session"}"#, true)]
    #[case(r#"{"jsonrpc":"2.0","method":"session/update"}"#, false)]
    #[case(r#"{"type":"notice"}"#, false)]
    #[case("A plugin's noise", false)]
    fn only_a_response_is_sure_to_come(#[case] line: &str, #[case] expected: bool) {
        assert_eq!(
            is_response(&TapeStep::Stdout(StoredBytes(line.into()))),
            expected
        );
    }
}
