//! One omp process, handled as the driver's traits have it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{ARGUMENTS, Answer, has};

/// How long omp may take to exit once it is done, and its pipe to close once it has exited.
pub(super) const GRACE: Duration = Duration::from_secs(1);

/// How often a quiet omp is looked at.
const TICK: Duration = Duration::from_millis(5);

/// It is stopped when it is dropped.
pub(super) struct Omp {
    child: Child,
    stdin: Option<Sender<String>>,
    /// It is made by the first read.
    lines: Option<Receiver<Vec<u8>>>,
    has_exited: Option<(ExitStatus, Instant)>,
    /// How long it has been quiet in all.
    idle: Duration,
}

fn timeout() -> Duration {
    let given = ARGUMENTS.iter().find_map(|it| it.strip_prefix("timeout="));
    Duration::from_secs(given.map_or(60, |seconds| seconds.parse().unwrap()))
}

impl Omp {
    pub(super) fn start(mode: &[&str], prompts: &[String]) -> Answer<Self> {
        let mut command = Command::new("omp");
        command
            .args(mode)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        command.args(has("read-only").then_some("--tools=read,grep,glob"));
        command.args(has("approves-all").then_some("--auto-approve"));
        if has("undrained-stderr") {
            command.stderr(Stdio::piped());
        }
        let mut child = command.args(prompts).spawn().map_err(|it| it.to_string())?;
        let (stdin, queued) = mpsc::channel::<String>();
        if let Some(mut pipe) = child.stdin.take_if(|_| !has("writes-before-reading")) {
            thread::spawn(move || {
                queued
                    .iter()
                    .try_for_each(|it| pipe.write_all(it.as_bytes()))
            });
        }
        Ok(Self {
            child,
            stdin: Some(stdin),
            lines: None,
            has_exited: None,
            idle: Duration::ZERO,
        })
    }

    /// An omp that has gone shows that on stdout.
    pub(super) fn send(&mut self, text: String) {
        match (&mut self.child.stdin, &self.stdin) {
            (Some(pipe), _) => drop(pipe.write_all(text.as_bytes())),
            (None, queue) => drop(queue.as_ref().map(|queue| queue.send(text))),
        }
    }

    pub(super) fn send_frame(&mut self, frame: Value) {
        self.send(format!("{frame}\n"));
    }

    pub(super) fn close_stdin(&mut self) {
        (self.stdin, self.child.stdin) = (None, None);
    }

    fn exit(&mut self) -> Option<(ExitStatus, Instant)> {
        let now = || Some((self.child.try_wait().unwrap()?, Instant::now()));
        self.has_exited = self.has_exited.or_else(now);
        self.has_exited
    }

    fn receive(&mut self) -> Result<Vec<u8>, RecvTimeoutError> {
        let lines = self.lines.get_or_insert_with(|| {
            let (sender, lines) = mpsc::channel();
            let mut stdout = BufReader::new(self.child.stdout.take().unwrap());
            thread::spawn(move || {
                let mut line = Vec::new();
                while stdout
                    .read_until(b'\n', &mut line)
                    .is_ok_and(|read| read > 0)
                    && sender.send(std::mem::take(&mut line)).is_ok()
                {}
            });
            lines
        });
        lines.recv_timeout(TICK)
    }

    /// The next line. None once omp has gone, or has been quiet for `patience`.
    pub(super) fn line(&mut self, patience: Option<Duration>) -> Answer<Option<String>> {
        let (patience, began) = (
            patience.or(has("impatient").then_some(GRACE)),
            Instant::now(),
        );
        let mut line = loop {
            let is_closed = match self.receive() {
                Ok(line) => break line,
                Err(error) => error == RecvTimeoutError::Disconnected,
            };
            let has_gone = self.exit().is_some_and(|(_, at)| {
                is_closed || (at.max(began).elapsed() > GRACE && !has("waits-for-eof"))
            });
            if (has_gone && !has("misses-exit")) || patience.is_some_and(|it| began.elapsed() > it)
            {
                return Ok(None);
            } else if patience.is_none() && self.idle > timeout() && !has("no-timeout") {
                return Err("timed out".into());
            } else if is_closed {
                thread::sleep(TICK);
            }
            self.idle += TICK;
        };
        for (flaw, limit) in [("lines-of-64k", 64 << 10), ("lines-of-1m", 1 << 20)] {
            if has(flaw) {
                line.truncate(limit);
            }
        }
        let mut line = String::from_utf8_lossy(&line).into_owned();
        if has("splits-at-u2028") {
            line.truncate(line.find('\u{2028}').unwrap_or(line.len()));
        }
        Ok(Some(line))
    }

    /// The next line that holds a JSON object.
    pub(super) fn frame(&mut self, patience: Option<Duration>) -> Answer<Option<Value>> {
        while let Some(line) = self.line(patience)? {
            let start = line
                .find('{')
                .filter(|_| !has("strict-json") && !has("skips-glued"))
                .unwrap_or(0);
            match ompkit_protocol::json::parse::<Value>(&line.as_bytes()[start..]) {
                Ok(frame) if frame.is_object() => return Ok(Some(frame)),
                _ if has("strict-json") => return Err("a line is not JSON".into()),
                _ => {}
            }
        }
        Ok(None)
    }

    /// Lets omp exit, or else stops it. True unless it failed by itself.
    pub(super) fn finish(mut self) -> Answer<bool> {
        self.close_stdin();
        while self
            .line((!has("waits-for-exit")).then_some(GRACE))?
            .is_some()
        {}
        let is_well = self.exit().is_none_or(|(status, _)| status.success());
        if has("leaves-omp") {
            std::mem::forget(self);
        }
        Ok(is_well)
    }
}

impl Drop for Omp {
    fn drop(&mut self) {
        #[cfg(unix)]
        if self.exit().is_none() && !has("kills-omp-alone") {
            use ompkit_protocol::process::{send_signal, table, with_descendants};
            let tree = with_descendants(table::processes(), |it| it.pid == self.child.id());
            for member in tree {
                send_signal(member.pid, rustix::process::Signal::KILL);
            }
        }
        let _ = self.child.kill();
    }
}
