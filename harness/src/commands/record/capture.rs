//! Stands between the caller and omp, and gives the saver all that passes.

use std::io::{self, IsTerminal, PipeReader};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use fake_omp::shared::recording::{Event, Stream};
use ompkit_protocol::process::cannot_start;
use signal_hook::consts::{SIGWINCH, SIGXFSZ};

use super::relay::{self, RelayEnd};
use super::saver::Saver;
use super::{Options, RecordedRun, Wrapped, find_real, socket, stand_in, version};

#[derive(Clone)]
struct SharedSaver(Arc<Mutex<Saver>>);

impl SharedSaver {
    fn lock(&self) -> MutexGuard<'_, Saver> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// It takes over this process's streams and signals, so it belongs in a program's `main`.
pub fn record(options: &Options) -> io::Result<RecordedRun> {
    let (name, args) = options
        .command
        .split_first()
        .ok_or(io::ErrorKind::InvalidInput)?;
    let program = find_real(name)?;
    let mut command = Command::new(&program);
    command.arg0(name).args(args);
    // Past `ulimit -f` a write should fail, and not end us.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    let folder = if options.each {
        stand_in::next_folder(&options.out)
    } else {
        Ok(options.out.clone())
    };
    let begun = folder.and_then(|folder| {
        let saver = Saver::create(&folder, options)?;
        Ok((folder, SharedSaver(Arc::new(Mutex::new(saver)))))
    });
    let alias = socket::alias();
    let socket_alias = alias.clone().unwrap_or_default();
    let start = |command: &mut Command| {
        let started = Wrapped::spawn_with_cleanup(command, &socket_alias);
        let omp = started.map_err(|error| cannot_start(&program, error))?;
        let link = alias.map(|alias| socket::Link::keep(alias, omp.child.id()));
        io::Result::Ok((omp, link))
    };
    let (folder, saver) = match begun {
        Ok(begun) => begun,
        Err(error) if options.each => {
            let (omp, _link) = start(&mut command)?;
            return Ok(RecordedRun {
                ending: omp.wait(drop)?,
                folder: options.out.clone(),
                saved: Err(error),
            });
        }
        Err(error) => {
            let why = format!("cannot record in {}: {error}", options.out.display());
            return Err(io::Error::new(error.kind(), why));
        }
    };

    let (stdout, their_stdout) = relay::channel_like(io::stdout().as_fd())?;
    let (stderr, their_stderr) = relay::channel_like(io::stderr().as_fd())?;
    let terminal = stdout
        .is_terminal()
        .then(|| stdout.try_clone())
        .transpose()?;
    command.stdout(their_stdout).stderr(their_stderr);
    // A terminal stays omp's own, with its modes and job control. Keys are not recorded.
    if !io::stdin().is_terminal() {
        command.stdin(Stdio::piped());
    }
    let (exited, running) = io::pipe()?;
    let (mut omp, link) = start(&mut command)?;
    // The command holds omp's ends of the pipes open.
    drop(command);
    let exited = Arc::new(exited);
    if let Some(stdin) = omp.child.stdin.take() {
        carry_input(stdin, Arc::clone(&exited), saver.clone());
    }
    let outputs = [(Stream::Stdout, stdout), (Stream::Stderr, stderr)]
        .map(|(stream, from)| carry_output(stream, from, Arc::clone(&exited), saver.clone()));
    let version_saver = saver.clone();
    let note = move |version| version_saver.lock().event(Event::Omp { version });
    let version_query = match options.version.clone() {
        Some(known) => {
            note(known);
            None
        }
        None => version::VersionQuery::start(&program, args, note),
    };

    let mut was_signalled = false;
    let ending = omp.wait(|signal| match (signal, &terminal) {
        (SIGWINCH, Some(terminal)) => relay::copy_size(io::stdout().as_fd(), terminal.as_fd()),
        (SIGWINCH, None) => {}
        _ => {
            was_signalled = true;
            saver.lock().event(Event::Signalled { signal });
        }
    })?;
    drop((running, link));
    for output in outputs {
        let _ = output.join();
    }
    {
        let mut saver = saver.lock();
        for stream in Stream::ALL {
            saver.close(stream);
        }
        saver.event(ending.into());
    }
    if let Some(version_query) = version_query {
        version_query.close(was_signalled);
    }
    let saved = saver.lock().finish();
    Ok(RecordedRun {
        ending,
        folder,
        saved,
    })
}

/// The thread is never joined: a grandchild that holds stdin and does not read would block it for ever.
fn carry_input(to: ChildStdin, exited: Arc<PipeReader>, saver: SharedSaver) {
    thread::spawn(move || {
        let seen = |chunk: &[u8]| saver.lock().chunk(Stream::Stdin, chunk);
        match relay::relay(io::stdin().as_fd(), to.as_fd(), &exited, seen) {
            RelayEnd::SourceClosed => {
                let mut saver = saver.lock();
                saver.close(Stream::Stdin);
                saver.event(Event::StdinClosed);
            }
            RelayEnd::ReaderGone => relay::hang_up(rustix::stdio::dup2_stdin),
            RelayEnd::Exited => {}
        }
    });
}

/// If the caller stops reading, `from` is closed, so omp learns of it as it would have.
fn carry_output(
    stream: Stream,
    from: OwnedFd,
    exited: Arc<PipeReader>,
    saver: SharedSaver,
) -> JoinHandle<()> {
    thread::spawn(move || {
        let to = match stream {
            Stream::Stdout => rustix::stdio::stdout(),
            _ => rustix::stdio::stderr(),
        };
        let seen = |chunk: &[u8]| saver.lock().chunk(stream, chunk);
        let stop = relay::relay(from.as_fd(), to, &exited, seen);
        saver.lock().close(stream);
        if stop == RelayEnd::SourceClosed && stream == Stream::Stdout {
            relay::hang_up(rustix::stdio::dup2_stdout);
        }
    })
}
