//! Runs omp in this process's place as `record` does, with its signals and its bridge's socket, but
//! saves nothing. Its stdout and stderr are the caller's own, unless a test fixture keeps a trace.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::process::{Command, Stdio};
use std::sync::Arc;

use fake_omp::shared::trace::{self, Stream};
use ompkit_protocol::process::cannot_start;

use super::relay::{self, RelayEnd};
use super::{Exit, Wrapped, socket};

/// Is given each piece of stdin, and `None` at its end. It returns what omp is to get.
pub(crate) type StdinListener = Box<dyn FnMut(Option<&[u8]>) -> Vec<u8> + Send>;

/// `heard` is told of each signal that is passed on. Afterwards those are ignored,
/// so that none cuts the caller's cleaning short.
pub(crate) fn unrecorded(
    mut command: Command,
    listener: Option<StdinListener>,
    heard: impl FnMut(i32),
) -> io::Result<Exit> {
    if listener.is_some() {
        command.stdin(Stdio::piped());
    }
    let mut outputs = Vec::new();
    if trace::is_kept() && !io::stdout().is_terminal() {
        let ((stdout, their_stdout), (stderr, their_stderr)) = (io::pipe()?, io::pipe()?);
        command.stdout(their_stdout).stderr(their_stderr);
        outputs = vec![
            (Stream::Stdout, stdout, rustix::stdio::stdout()),
            (Stream::Stderr, stderr, rustix::stdio::stderr()),
        ];
    }
    let alias = socket::alias();
    let (exited, running) = io::pipe()?;
    let started = Wrapped::spawn_with_cleanup(&mut command, &alias.clone().unwrap_or_default());
    let mut omp = started.map_err(|error| cannot_start(command.get_program(), error))?;
    let _link = alias.map(|alias| socket::Link::keep(alias, omp.child.id()));
    // The command holds omp's ends of the pipes open.
    drop(command);
    let exited = Arc::new(exited);
    let mut relays = Vec::new();
    for (stream, from, to) in outputs {
        let exited = Arc::clone(&exited);
        let seen = move |chunk: &[u8]| trace::printed(stream, chunk);
        let carry = move || relay::relay(from.as_fd(), to, &exited, seen);
        relays.push(std::thread::spawn(carry));
    }
    if let Some((mut listener, to)) = listener.zip(omp.child.stdin.take()) {
        // The thread is never joined: a grandchild that holds stdin and does not read would block it.
        std::thread::spawn(move || {
            let mut pass = |chunk: Option<&[u8]>| relay::write_all(to.as_fd(), &listener(chunk));
            match relay::pump(io::stdin().as_fd(), &exited, |chunk| pass(Some(chunk))) {
                RelayEnd::SourceClosed => drop(pass(None)),
                RelayEnd::ReaderGone => relay::hang_up(rustix::stdio::dup2_stdin),
                RelayEnd::Exited => {}
            }
        });
    }
    let ending = omp.until_exit(heard);
    drop(running);
    relays.into_iter().for_each(|relay| drop(relay.join()));
    ending
}
