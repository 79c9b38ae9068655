//! Real omp plays the call, and each step is put down for the end of the run to make a tape of.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use fake_omp::shared::ledger::Event;
use fake_omp::shared::mask::Masker;
use fake_omp::shared::notes::{self, Note};
use fake_omp::shared::omp_folder::running_program;
use fake_omp::shared::staging;
use memchr::memmem;
use rustix::process::{Pid, Signal, kill_process};

use super::PATIENCE;
use super::client::{CallerSide, Heard, for_each_line};
use super::disk::Watch;
use super::launch::CallStart;
use super::renames::Renames;
use super::sessions::{Sessions, counterpart};
use super::settle::{DraftLine, TapeDraft};
use super::step::{ClientAction, Edit, FileChange, StoredBytes, TapeStep};
use super::surroundings::{files_below, settings_files};
use super::view::View;
use crate::commands::record::{Exit, Wrapped};

/// How a transcript names an image, which is kept apart under the 64 digits that follow.
const BLOB: &[u8] = b"blob:sha256:";

struct Live<'a, 'b> {
    launch: &'a CallStart<'a>,
    client: &'b mut CallerSide<'a>,
    view: View<'a>,
    draft: TapeDraft,
    started: Instant,
    pid: Option<Pid>,
    stdin: Option<Sender<Vec<u8>>>,
    /// How many of the client's inputs omp has been given.
    fed: usize,
    notes: BufReader<File>,
    unfinished_note: Vec<u8>,
    watch: Watch,
    sessions: Sessions,
    /// How many of their names have been put down.
    named: usize,
    /// From the home that this call alone has, to the one that lasts.
    lasting: Renames,
    /// From omp's names to those that the client knows from a tape.
    known: Renames,
}

pub(super) fn play<'a>(launch: &'a CallStart<'a>, client: &mut CallerSide<'a>) -> io::Result<Exit> {
    let private = &launch.settings.private;
    launch.asked.target(private)?;
    let notes = tempfile::Builder::new()
        .prefix("notes")
        .tempfile_in(private)?;
    let view = View::of(launch);
    let args: Vec<_> = launch
        .args
        .iter()
        .map(|it| it.display().to_string())
        .collect();
    let args = Masker::default().command_words(&args);
    let mut live = Live {
        draft: TapeDraft::begin(private, launch.test.clone(), args, &view.cues)?,
        notes: BufReader::new(notes.reopen()?),
        started: Instant::now(),
        launch,
        client,
        view,
        pid: None,
        stdin: None,
        fed: 0,
        unfinished_note: Vec::new(),
        watch: Watch::default(),
        sessions: Sessions::default(),
        named: 0,
        lasting: Renames::default(),
        known: Renames::default(),
    };
    for path in settings_files(launch) {
        live.watch.add(path);
    }
    live.expect(&[]);
    live.start(notes.path())?;
    live.run()
}

impl Live<'_, '_> {
    /// This same stand-in, which plays on real omp when it is given a file for notes.
    fn start(&mut self, notes: &Path) -> io::Result<()> {
        let program = running_program().ok_or(io::Error::other("cannot find this program"))?;
        let mut command = Command::new(program);
        command.args(self.launch.args).env(notes::VARIABLE, notes);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut omp = Wrapped::spawn(&mut command)?;
        self.client.is_live.store(true, Ordering::SeqCst);
        self.pid = Some(Pid::from_child(&omp.child));
        let (stdin, inputs) = channel::<Vec<u8>>();
        self.stdin = self.launch.line.runs_a_session().then_some(stdin);
        if let Some(mut pipe) = omp.child.stdin.take() {
            thread::spawn(move || inputs.iter().try_for_each(|it| pipe.write_all(&it)));
        }
        let relay = |pipe: Box<dyn Read + Send>, step: fn(StoredBytes) -> TapeStep| {
            let sender = self.client.sender.clone();
            let is_unread = Arc::clone(&self.client.has_stopped_reading);
            thread::spawn(move || {
                for_each_line(BufReader::new(pipe), |line| {
                    let step = step(line);
                    let is_wanted =
                        matches!(step, TapeStep::Stderr(_)) || !is_unread.load(Ordering::SeqCst);
                    is_wanted && sender.send(Heard::Omp(Ok(step))).is_ok()
                });
            })
        };
        let relays = [
            omp.child
                .stdout
                .take()
                .map(|it| relay(Box::new(it), TapeStep::Stdout)),
            omp.child
                .stderr
                .take()
                .map(|it| relay(Box::new(it), TapeStep::Stderr)),
        ];
        let sender = self.client.sender.clone();
        thread::spawn(move || {
            let ending = omp.wait(|signal| drop(sender.send(Heard::Forwarded(signal))));
            relays.into_iter().flatten().for_each(|it| drop(it.join()));
            sender.send(Heard::Omp(ending.map(|it| TapeStep::Ended(it.into()))))
        });
        Ok(())
    }

    fn run(&mut self) -> io::Result<Exit> {
        let mut is_overdue = false;
        loop {
            while self.fed < self.client.inputs.len()
                && (std::mem::take(&mut is_overdue) || self.client.is_ready_for(self.fed))
            {
                self.feed()?;
            }
            // An omp that has started may leave out a frame that the tape had.
            let is_behind = self.fed < self.client.inputs.len()
                && !self.view.printed.is_empty()
                && !self.client.owes_response_before(self.fed);
            // A client may be watching a file, and be killed before anything else happens.
            let within = if is_behind {
                PATIENCE
            } else {
                Duration::from_millis(50)
            };
            let heard = self.client.next(Some(within))?;
            if let Some(Heard::Omp(Ok(TapeStep::Ended(_)))) = heard {
                settings_files(self.launch)
                    .into_iter()
                    .for_each(|it| self.watch.add_new(it));
            }
            if let Some(Heard::Omp(Ok(TapeStep::Stdout(StoredBytes(line))))) = &heard {
                self.sessions.learn(line, &self.view);
            }
            self.look_around()?;
            match heard {
                None => is_overdue = is_behind,
                Some(Heard::Input(_)) => {}
                Some(Heard::Forwarded(signal)) => self.note_input(&ClientAction::Signal(signal))?,
                Some(Heard::Omp(step)) => match step? {
                    TapeStep::Ended(ending) => {
                        self.pass(&TapeStep::Ended(ending))?;
                        self.remove_what_has_other_names();
                        return Ok(Exit::from(&ending));
                    }
                    step => self.pass(&step)?,
                },
            }
        }
    }

    fn feed(&mut self) -> io::Result<()> {
        let input = match &self.client.inputs[self.fed].0 {
            ClientAction::Sent(StoredBytes(sent)) => {
                ClientAction::Sent(StoredBytes(self.known.inverse().bytes(sent)))
            }
            input => input.clone(),
        };
        self.fed += 1;
        self.note_input(&input)?;
        match input {
            // An omp that has gone is told of by its exit.
            ClientAction::Sent(StoredBytes(sent)) => {
                drop(self.stdin.as_ref().map(|it| it.send(sent)))
            }
            ClientAction::Closed => self.stdin = None,
            ClientAction::Signal(signal) => {
                if let Some((pid, signal)) = self.pid.zip(Signal::from_named_raw(signal)) {
                    let _ = kill_process(pid, signal);
                }
            }
        }
        Ok(())
    }

    fn note_input(&mut self, input: &ClientAction) -> io::Result<()> {
        let had = self.view.cwds.len();
        self.draft
            .add(&DraftLine::Cue(self.view.hear(input).clone()))?;
        if self.view.cues.len() == 2 || self.view.cwds.len() > had {
            let changed: Vec<_> = self
                .launch
                .tools()
                .flat_map(staging::paths_changed)
                .collect();
            for cwd in &self.view.cwds {
                let paths = changed.iter().map(|it| cwd.join(it));
                paths
                    .filter(|it| self.launch.may_write(it))
                    .for_each(|it| self.watch.add(it));
            }
        }
        if let ClientAction::Sent(StoredBytes(sent)) = input {
            self.expect(sent);
        }
        if let Some(why) = self.view.unfit.take() {
            self.draft.add(&DraftLine::Unfit(why))?;
        }
        let step = DraftLine::Step(self.started.elapsed(), TapeStep::Input(input.clone()));
        self.draft.add(&step)
    }

    fn expect(&mut self, sent: &[u8]) {
        for path in self.sessions.expect(self.launch, &mut self.view, sent) {
            let artifacts = files_below(&path.with_extension(""));
            artifacts
                .into_iter()
                .chain([path])
                .for_each(|it| self.watch.add(it));
        }
    }

    fn note_session_names(&mut self) -> io::Result<()> {
        let names = &self.sessions.names;
        for at in std::mem::replace(&mut self.named, names.len())..names.len() {
            if let Some(known) = counterpart(names, at, &self.client.sessions) {
                self.known.add(&names[at], known);
            }
            self.draft.add(&DraftLine::Session(names[at].clone()))?;
        }
        Ok(())
    }

    /// Passes on what omp has done off its streams, which comes before its next line.
    fn look_around(&mut self) -> io::Result<()> {
        while self.notes.read_until(b'\n', &mut self.unfinished_note)? > 0
            && self.unfinished_note.ends_with(b"\n")
        {
            let note = serde_json::from_slice(&std::mem::take(&mut self.unfinished_note))?;
            self.take_note(note)?;
        }
        if let Err(why) = self
            .sessions
            .claim(self.launch, &self.view, &self.client.sessions)
        {
            self.draft.add(&DraftLine::Unfit(why.into()))?;
        }
        self.note_session_names()?;
        for transcript in &self.sessions.transcripts {
            self.watch.add_new(transcript.clone());
            let artifacts = files_below(&transcript.with_extension(""));
            artifacts.into_iter().for_each(|it| self.watch.add_new(it));
        }
        loop {
            let changes = self.watch.changes();
            if changes.is_empty() {
                return Ok(());
            }
            for change in changes {
                self.watch_blobs(&change);
                self.pass(&TapeStep::Disk(change))?;
            }
        }
    }

    fn take_note(&mut self, note: Note) -> io::Result<()> {
        match note {
            Note::Home(own) => {
                let (launch, text) = (self.launch, |it: &Path| it.display().to_string());
                self.lasting
                    .add(text(&own.join("agent")), text(&launch.agent));
                self.lasting.add(text(&own), text(&launch.home));
            }
            Note::Ledger(Event::Call(_)) => note.log(&self.launch.home)?,
            Note::Ledger(Event::Unplayed(_)) => {
                self.draft
                    .add(&DraftLine::Unfit("it could not be played".into()))?;
                note.log(&self.launch.home)?;
            }
            note => self.pass(&TapeStep::Note(note))?,
        }
        Ok(())
    }

    fn watch_blobs(&mut self, change: &FileChange) {
        if let Edit::Write(StoredBytes(text)) | Edit::Append(StoredBytes(text)) = &change.edit {
            for at in memmem::find_iter(text, BLOB) {
                let name = text[at + BLOB.len()..].get(..64).unwrap_or_default();
                if name.iter().all(u8::is_ascii_hexdigit) {
                    let name = String::from_utf8_lossy(name);
                    self.watch
                        .add_new(self.launch.agent.join("blobs").join(&*name));
                }
            }
        }
    }

    fn pass(&mut self, step: &TapeStep) -> io::Result<()> {
        let step = self.lasting.step(step);
        if self.client.has_stopped_reading.load(Ordering::SeqCst) {
            self.draft
                .add(&DraftLine::Unfit("its client stopped reading".into()))?;
        }
        self.draft
            .add(&DraftLine::Step(self.started.elapsed(), step.clone()))?;
        match &step {
            TapeStep::Stdout(StoredBytes(line)) => self.view.printed.extend(line),
            // omp has made the change itself, where the client looks for it.
            TapeStep::Disk(FileChange { path, .. }) if self.known.path(path) == *path => {
                return Ok(());
            }
            _ => {}
        }
        self.client.deliver(&step, &mut self.known)
    }

    /// The client has a copy of each under the name that it knows.
    fn remove_what_has_other_names(&self) {
        for path in self
            .sessions
            .transcripts
            .iter()
            .filter(|it| self.known.path(it) != **it)
        {
            let _ = fs::remove_file(path);
            let _ = fs::remove_dir_all(path.with_extension(""));
        }
    }
}
