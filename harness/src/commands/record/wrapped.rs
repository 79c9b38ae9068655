//! A child that stands in this process's place: it gets our signals, once each, and dies with us.
//!
//! It stays in our process group, so that job control and a kill of the group reach it as before.
//! A signal to the group must then not be passed on as well. A sentinel, a shell in the same
//! group, tells the two cases apart by dying of such a signal. It also kills the child when its
//! stdin closes, which is all that a SIGKILL leaves of us.

use std::io::{self, Read, Write};
use std::process::{Child, Command, Stdio};

use ompkit_protocol::process::Exit;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::Signals;

const FORWARDED: [i32; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH];

/// `$2` is a file that must not outlive us, or empty.
const SENTINEL: &str =
    r#"ulimit -c 0; while read -r _; do echo; done; kill -KILL "$1"; rm -f -- "$2""#;

pub struct Wrapped {
    pub(crate) child: Child,
    signals: Signals,
    sentinel: Sentinel,
}

impl Wrapped {
    /// Starts `command`. From here on the signals that a caller sends are the child's.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        Self::spawn_with_cleanup(command, "".as_ref())
    }

    /// As `spawn`, and removes a file if this process is killed. An empty path names none.
    pub(super) fn spawn_with_cleanup(
        command: &mut Command,
        file_to_remove: &std::path::Path,
    ) -> io::Result<Self> {
        // A signal may come as soon as the child runs, so handlers are set first. Those that `nohup`
        // or a shell has ignored get theirs afterwards, since the child must inherit that.
        let (ignored, heeded): (Vec<i32>, Vec<i32>) = FORWARDED
            .into_iter()
            .partition(|&signal| is_ignored(signal));
        let signals = Signals::new(heeded)?;
        let child = command.spawn()?;
        for signal in ignored.into_iter().chain([SIGCHLD]) {
            signals.add_signal(signal)?;
        }
        let mut sentinel = Sentinel {
            command: Command::new("/bin/sh"),
            running: None,
        };
        sentinel
            .command
            .args(["-c", SENTINEL, "ompkit-sentinel", &child.id().to_string()])
            .arg(file_to_remove)
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        sentinel.start();
        Ok(Self {
            child,
            signals,
            sentinel,
        })
    }

    /// Passes signals on until the child ends. `heard` is told of each one first.
    pub fn wait(mut self, heard: impl FnMut(i32)) -> io::Result<Exit> {
        let ending = self.until_exit(heard)?;
        // With the child gone, a signal that would have ended it ends us.
        for signal in FORWARDED {
            let always = std::sync::Arc::new(true.into());
            signal_hook::flag::register_conditional_default(signal, always)?;
        }
        Ok(ending)
    }

    /// As [`Self::wait`], but those signals are ignored afterwards.
    pub(crate) fn until_exit(&mut self, mut heard: impl FnMut(i32)) -> io::Result<Exit> {
        let pid = Pid::from_child(&self.child);
        let status = loop {
            if let Some(status) = self.child.try_wait()? {
                break status;
            }
            let signals: Vec<i32> = self
                .signals
                .wait()
                .filter(|&each| each != SIGCHLD)
                .collect();
            let reached_group = !signals.is_empty() && self.sentinel.was_hit();
            for signal in signals {
                heard(signal);
                // A resize is always repeated, because `heard` may only now have applied it.
                if (!reached_group || signal == SIGWINCH)
                    && let Some(signal) = Signal::from_named_raw(signal)
                {
                    let _ = kill_process(pid, signal);
                }
            }
        };
        Ok(status.into())
    }
}

#[allow(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

struct Sentinel {
    command: Command,
    running: Option<Child>,
}

impl Sentinel {
    /// Without a sentinel the child still runs, and gets every signal from us.
    fn start(&mut self) {
        self.running = self.command.spawn().ok();
    }

    /// Whether a signal has ended it since the last call.
    fn was_hit(&mut self) -> bool {
        let Some(Child {
            stdin: Some(ask),
            stdout: Some(answer),
            ..
        }) = &mut self.running
        else {
            return false;
        };
        let is_dead = ask
            .write_all(b"\n")
            .and_then(|()| answer.read_exact(&mut [0]))
            .is_err();
        if is_dead {
            self.stop();
            self.start();
        }
        is_dead
    }

    fn stop(&mut self) {
        if let Some(mut running) = self.running.take() {
            let _ = running.kill();
            let _ = running.wait();
        }
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        self.stop();
    }
}
