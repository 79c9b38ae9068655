//! The one place that starts programs. A [`Process`] has a deadline, keeps all that it printed, and
//! takes its whole tree with it when it is dropped.

mod acts;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::io;
use std::pin::pin;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

pub use ompkit_protocol::process::Exit;
use ompkit_protocol::process::Tree;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, timeout, timeout_at};

use super::stopwatch::Stopwatch;
pub(crate) use acts::{Act, Acts};
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// A stream is closed once this much has come, so that a flood cannot use up the memory.
const MAX_CAPTURE_BYTES: usize = 512 << 20;

/// How long the pipes may stay open after the exit: a grandchild can hold them for ever.
const PIPE_GRACE: Duration = Duration::from_secs(5);

const SHORTEST_PAUSE: Duration = Duration::from_millis(25);

/// The deadline passed first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("it was still running after {}", humantime::format_duration(*.0))]
pub struct TimedOut(pub Duration);

/// All that a process left behind.
#[derive(Debug, Clone)]
pub struct Output {
    pub exit: Result<Exit, TimedOut>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

#[derive(Default)]
struct Captured {
    bytes: Vec<u8>,
    closed: bool,
}

/// What has come on one stream so far. It outlives the process.
#[derive(Clone)]
pub struct Capture(watch::Receiver<Captured>, AbortHandle);

/// How much of a stream is kept.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Retention {
    All,
    /// At least this many bytes of its beginning, and as many of its end. All of it is read.
    Ends(usize),
}

impl Retention {
    fn add(self, chunk: &[u8], kept: &mut Vec<u8>) {
        kept.extend_from_slice(chunk);
        if let Self::Ends(each) = self
            && kept.len() > 3 * each
        {
            kept.drain(each..kept.len() - each);
        }
    }
}

impl Capture {
    fn start(
        mut pipe: impl AsyncRead + Unpin + Send + 'static,
        keep: Retention,
        tasks: &mut JoinSet<()>,
    ) -> Self {
        let (sender, receiver) = watch::channel(Captured::default());
        let reader = tasks.spawn(async move {
            let mut chunk = vec![0; 64 << 10];
            while sender.borrow().bytes.len() < MAX_CAPTURE_BYTES
                && let Ok(read @ 1..) = pipe.read(&mut chunk).await
            {
                sender.send_modify(|seen| keep.add(&chunk[..read], &mut seen.bytes));
            }
            sender.send_modify(|seen| seen.closed = true);
        });
        Self(receiver, reader)
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.0.borrow().bytes.clone()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.borrow().bytes).into_owned()
    }

    pub(crate) fn size(&self) -> usize {
        self.0.borrow().bytes.len()
    }

    /// Waits until `needle` has come after the first `from` bytes, or the stream has ended.
    pub async fn shows(&mut self, from: usize, needle: &[u8]) {
        let shown = |seen: &Captured| memchr::memmem::find(&seen.bytes[from..], needle).is_some();
        let _ = self.0.wait_for(|seen| seen.closed || shown(seen)).await;
    }

    pub fn is_closed(&self) -> bool {
        self.0.borrow().closed
    }

    pub(crate) async fn closed(&mut self) {
        // An error means that the reader is gone, which is as good as closed.
        let _ = self.0.wait_for(|seen| seen.closed).await;
    }
}

/// A running program in a process group of its own. Every wait is cancel-safe.
pub struct Process {
    // First, so that the tree is dead before its folder is removed.
    tree: Tree,
    stdin: Option<mpsc::UnboundedSender<Vec<u8>>>,
    stdout: Capture,
    stderr: Capture,
    /// How much of stdout `line` has given out.
    taken: usize,
    limit: Duration,
    pub(crate) deadline: Instant,
    _tasks: JoinSet<()>,
    pub(crate) folder: Option<Arc<TempDir>>,
    pub(crate) acts: Acts,
}

impl Process {
    /// Starts `command` with all three streams piped. Every wait ends `limit` from now.
    pub fn spawn(command: Command, limit: Duration) -> io::Result<Self> {
        Self::spawn_keeping(command, limit, [Retention::All; 2])
    }

    /// The same, with what to keep of stdout and of stderr.
    pub(crate) fn spawn_keeping(
        mut command: Command,
        limit: Duration,
        keep: [Retention; 2],
    ) -> io::Result<Self> {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let program = command.get_program().display().to_string();
        let mut tree = Tree::spawn_unchanged(command.into()).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot start {program}: {error}"))
        })?;
        let mut tasks = JoinSet::new();
        let (stdin, mut queued) = mpsc::unbounded_channel::<Vec<u8>>();
        let (Some(mut pipe), Some(stdout), Some(stderr)) = tree.pipes() else {
            unreachable!("all three are piped")
        };
        tasks.spawn(async move {
            // A program may exit without reading, which its exit status will show.
            while let Some(bytes) = queued.recv().await
                && pipe.write_all(&bytes).await.is_ok()
            {}
        });
        Ok(Self {
            tree,
            stdout: Capture::start(stdout, keep[0], &mut tasks),
            stderr: Capture::start(stderr, keep[1], &mut tasks),
            stdin: Some(stdin),
            taken: 0,
            limit,
            deadline: Instant::now() + limit,
            _tasks: tasks,
            folder: None,
            acts: Acts::default(),
        })
    }

    pub fn pid(&self) -> u32 {
        self.tree.root()
    }

    pub fn stdout(&self) -> &Capture {
        &self.stdout
    }

    pub fn stderr(&self) -> &Capture {
        &self.stderr
    }

    /// Queues bytes for stdin. They are written while the output is read, so neither side blocks.
    pub fn send(&self, bytes: impl Into<Vec<u8>>) {
        if let Some(stdin) = &self.stdin {
            let bytes = bytes.into();
            self.note(Act::Sent(bytes.clone()));
            let _ = stdin.send(bytes);
        }
    }

    /// Closes stdin after what is queued.
    pub fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// Closes our end of stdout, as a reader such as `head` does.
    pub(crate) async fn stop_reading(&mut self) {
        self.stdout.1.abort();
        self.stdout.closed().await;
    }

    /// The process and its descendants, as far as they run.
    pub(crate) fn members(&mut self) -> Vec<u32> {
        self.tree.living()
    }

    /// Whether `needle` comes on stdout before the stream ends or `patience` does, on a [`Stopwatch`].
    pub(crate) async fn prints_within(&mut self, needle: &str, patience: Duration) -> bool {
        let mut stdout = self.stdout.clone();
        self.within(patience, stdout.shows(0, needle.as_bytes()))
            .await;
        self.stdout.text().contains(needle)
    }

    pub(crate) async fn stdout_closes_within(&mut self, patience: Duration) {
        self.within(patience, self.stdout.clone().closed()).await;
    }

    async fn within(&mut self, patience: Duration, event: impl Future<Output = ()>) {
        let (mut event, mut pause, mut stopwatch) = (pin!(event), SHORTEST_PAUSE, None);
        while timeout(pause, &mut event).await.is_err() {
            let members = self.members();
            let stopwatch = stopwatch.get_or_insert_with(|| Stopwatch::start(&members));
            stopwatch.look_at(&members);
            if stopwatch.elapsed() >= patience {
                return;
            }
            pause = pause.max(stopwatch.on_the_wall() / 8);
        }
    }

    /// The next line of stdout without its line feed, or `None` at the end of the stream.
    pub async fn line(&mut self) -> Result<Option<Vec<u8>>, TimedOut> {
        let mut searched = self.taken;
        let whole = self.stdout.0.wait_for(|seen| {
            let from = std::mem::replace(&mut searched, seen.bytes.len());
            seen.closed || memchr::memchr(b'\n', &seen.bytes[from..]).is_some()
        });
        let seen = timeout_at(self.deadline, whole).await;
        let Ok(seen) = seen.map_err(|_| TimedOut(self.limit))? else {
            return Ok(None);
        };
        let rest = &seen.bytes[self.taken..];
        let end = memchr::memchr(b'\n', rest);
        self.taken += end.map_or(rest.len(), |end| end + 1);
        Ok((!rest.is_empty()).then(|| rest[..end.unwrap_or(rest.len())].to_vec()))
    }

    /// Notes the descendants of this moment, so that they are still known once they are orphans.
    pub fn track(&mut self) {
        self.tree.living();
    }

    pub(crate) fn kill_tree(&mut self) {
        self.tree.kill();
    }

    /// The known descendants that still run once they have had `grace` to end. omp's daemon is
    /// meant to outlive it, and does not count.
    pub async fn survivors(&mut self, grace: Duration) -> Vec<u32> {
        let have_ended = |living: &[u32]| without_daemon(living).is_empty();
        without_daemon(&self.descendants_once(grace, have_ended).await)
    }

    /// Whether it has a descendant, or gets one within `limit`.
    pub(crate) async fn has_child(&mut self, limit: Duration) -> bool {
        let some = |living: &[u32]| !living.is_empty();
        some(&self.descendants_once(limit, some).await)
    }

    /// The living descendants, as soon as they are `wanted` or else after `limit` on a [`Stopwatch`].
    pub(crate) async fn descendants_once(
        &mut self,
        limit: Duration,
        wanted: impl Fn(&[u32]) -> bool,
    ) -> Vec<u32> {
        let mut stopwatch = None;
        loop {
            let all = self.tree.living();
            let mut living = all.clone();
            living.retain(|&pid| pid != self.pid());
            if wanted(&living) {
                return living;
            }
            let stopwatch = stopwatch.get_or_insert_with(|| Stopwatch::start(&all));
            stopwatch.look_at(&all);
            if stopwatch.elapsed() >= limit {
                return living;
            }
            // Only a parent is told of an exit. Each look reads the whole table of processes.
            tokio::time::sleep(SHORTEST_PAUSE.max(stopwatch.on_the_wall() / 8)).await;
        }
    }

    /// Waits for the exit, and leaves stdin as it is.
    pub async fn wait(&mut self) -> Result<Exit, TimedOut> {
        match timeout_at(self.deadline, self.tree.wait()).await {
            Ok(status) => {
                let exit = status.map_or(Exit::Signal(0), Exit::from);
                self.note(Act::SawExit(exit));
                Ok(exit)
            }
            Err(_) => Err(TimedOut(self.limit)),
        }
    }

    /// Closes stdin and waits for the exit and the rest of the output. At the deadline the tree is
    /// killed. The output holds all of stdout, also the lines already taken.
    pub async fn finish(&mut self) -> Output {
        self.close_stdin();
        let exit = self.wait().await;
        if exit.is_err() {
            self.tree.kill();
        }
        let _ = timeout(PIPE_GRACE, async {
            self.stdout.closed().await;
            self.stderr.closed().await;
        })
        .await;
        Output {
            exit,
            stdout: self.stdout.bytes(),
            stderr: self.stderr.text(),
        }
    }
}

/// Runs a command to its end, with `stdin` as its input.
pub async fn run(command: Command, stdin: &[u8], limit: Duration) -> io::Result<Output> {
    let mut process = Process::spawn(command, limit)?;
    process.send(stdin);
    Ok(process.finish().await)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    const LIMIT: Duration = Duration::from_secs(60);

    fn shell(script: &str, limit: Duration) -> Process {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]);
        Process::spawn(command, limit).unwrap()
    }

    #[tokio::test]
    async fn lines_are_exchanged_and_kept() {
        let mut process = shell("read a; echo $a; echo oops >&2; printf cut; exit 3", LIMIT);
        process.send("結\n");
        assert_eq!(process.line().await, Ok(Some("結".into())));
        assert_eq!(process.line().await, Ok(Some("cut".into())));
        assert_eq!(process.line().await, Ok(None));
        let output = process.finish().await;
        assert_eq!(output.exit, Ok(Exit::Code(3)));
        assert_eq!(output.stdout, "結\ncut".as_bytes());
        assert_eq!(output.stderr, "oops\n");
    }

    #[tokio::test]
    async fn a_flood_is_read_and_only_its_ends_are_kept() {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "echo first; head -c 3000000 /dev/zero; echo last"]);
        let mut process =
            Process::spawn_keeping(command, LIMIT, [Retention::Ends(100); 2]).unwrap();
        let output = process.finish().await;
        assert_eq!(output.exit, Ok(Exit::Code(0)));
        let kept = output.stdout;
        assert!(kept.starts_with(b"first") && kept.ends_with(b"last\n") && kept.len() <= 300);
    }

    #[tokio::test]
    async fn a_hang_ends_at_the_deadline() {
        let limit = Duration::from_millis(20);
        let mut process = shell("sleep 600", limit);
        assert_eq!(process.line().await, Err(TimedOut(limit)));
        assert_eq!(process.finish().await.exit, Err(TimedOut(limit)));
        assert_eq!(process.tree.living(), [0; 0]);
    }

    #[tokio::test]
    async fn an_orphan_in_another_group_is_found_and_ended() {
        let mut process = shell("exec bash -c 'set -m; sleep 600 & echo $!; wait'", LIMIT);
        let line = process.line().await.unwrap().unwrap();
        let orphan: u32 = str::from_utf8(&line).unwrap().parse().unwrap();
        process.signal(Signal::KILL);
        assert_eq!(process.wait().await, Ok(Exit::Signal(9)));
        assert_eq!(process.survivors(Duration::ZERO).await, [orphan]);
        let mut stdout = process.stdout().clone();
        process.tree.kill();
        timeout(LIMIT, stdout.closed()).await.unwrap();
    }
}
