//! Follows an agent's process to its end: writes the prompt while it reads the output, keeps the
//! deadlines, and stops the tree. It knows nothing of any kind of agent.

use std::collections::VecDeque;
use std::io;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use ompkit_protocol::process::Tree;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdin, Command};
use tokio::time::{Instant, sleep};

use super::outcome::Progress;
use super::plan::AgentError;
use super::reader::Reader;

/// How long an agent has to leave by itself once it is asked to. omp 18.2.3 takes 0.3 s, in which it
/// reports the text so far and saves the session.
const STOP_GRACE: Duration = Duration::from_secs(2);
/// How long the pipes may stay open after the exit. A grandchild can hold them for ever.
const PIPE_GRACE: Duration = Duration::from_secs(1);
/// No pipe holds more than this, so what comes later was not written by the agent.
const MAX_PIPE_BYTES: usize = 1 << 20;
const USUAL_PIPE_BYTES: usize = 64 << 10;
/// Each read from a full pipe wakes the writer, which costs as much as reading many lines.
const READ_BYTES: usize = 256 << 10;
/// On AMD's processors the kernel copies up to eight times slower into a buffer that begins just past
/// the start of a page, as a large allocation does.
const PAGE_BYTES: usize = 4 << 10;
const MAX_STDERR_BYTES: usize = 64 << 10;

pub(super) struct Limits<F> {
    pub(super) timeout: Duration,
    /// How long the agent may stay silent after the output so far, once it has said that it is done.
    pub(super) linger: F,
}

/// Why we ended the process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum StopCause {
    Deadline,
    Interrupt,
    Lingering,
}

#[derive(Debug)]
pub(super) struct ProcessEnd {
    pub(super) exit: ExitStatus,
    pub(super) stopped: Option<StopCause>,
    pub(super) stderr: String,
    pub(super) pipe_held: bool,
    pub(super) prompt_unread: bool,
}

pub(super) struct Running {
    tree: Tree,
    prompt: Option<String>,
}

impl Running {
    pub(super) fn start(mut command: Command, prompt: Option<String>) -> io::Result<Self> {
        let stdin = if prompt.is_some() {
            Stdio::piped()
        } else {
            Stdio::null()
        };
        command
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // For any kind of agent, since each can run omp.
        let tree = Tree::spawn_sparing_daemon(command)?;
        Ok(Self { tree, prompt })
    }

    pub(super) async fn follow(
        self,
        reader: &mut Reader,
        limits: Limits<impl Fn(&Reader) -> Duration>,
        interrupt: impl Future<Output = ()>,
        mut watch: impl FnMut(&Progress),
    ) -> Result<ProcessEnd, AgentError> {
        let Self { mut tree, prompt } = self;
        let (stdin, stdout, stderr) = tree.pipes();
        let (mut stdout, mut stderr) = (Pipe::new(stdout), Pipe::new(stderr));
        let mut said = Tail::default();
        // Whether a smaller prompt goes unread is a race to find out, since a pipe takes it whole.
        let overfills = prompt
            .as_ref()
            .is_some_and(|prompt| prompt.len() > USUAL_PIPE_BYTES);
        let mut writing = pin!(send(stdin, prompt));
        let mut interrupt = pin!(interrupt);
        let mut deadline = pin!(sleep(limits.timeout));
        let mut quiet = pin!(sleep(Duration::MAX));
        let (mut delivered, mut stopped, mut killed) = (None, None, false);

        // It is the exit that ends a turn: `agent_end` can be followed by more, and EOF may not come.
        let exit = loop {
            let why = tokio::select! {
                exit = tree.wait() => break exit.map_err(AgentError::io("wait for the agent"))?,
                whole = &mut writing, if delivered.is_none() => {
                    delivered = Some(whole);
                    continue;
                }
                bytes = stdout.read(), if stdout.is_open() => {
                    reader.push(bytes);
                    watch(reader.progress());
                    if reader.is_done() {
                        quiet.set(sleep((limits.linger)(reader)));
                    }
                    // Timers and signals are heard only between polls, and a full pipe never waits.
                    tokio::task::yield_now().await;
                    continue;
                }
                bytes = stderr.read(), if stderr.is_open() => {
                    said.push(bytes);
                    continue;
                }
                () = &mut interrupt, if stopped.is_none() => StopCause::Interrupt,
                () = &mut quiet, if stopped.is_none() && reader.is_done() => StopCause::Lingering,
                () = &mut deadline, if !killed => StopCause::Deadline,
            };
            if stopped.is_none() {
                stopped = Some(why);
                tree.ask_to_stop();
                deadline.set(sleep(STOP_GRACE));
            } else {
                tree.kill();
                killed = true;
            }
        };

        // What an agent leaves behind after a good turn, such as a server, it meant to leave.
        if exit.success() && stopped.is_none() {
            tree.release();
        } else {
            drop(tree);
        }
        let until = Instant::now() + PIPE_GRACE;
        tokio::join!(
            stdout.drain(until, |bytes| reader.push(bytes)),
            stderr.drain(until, |bytes| said.push(bytes)),
        );
        Ok(ProcessEnd {
            exit,
            stopped,
            stderr: String::from_utf8_lossy(said.0.make_contiguous()).into_owned(),
            pipe_held: stdout.is_open(),
            prompt_unread: overfills && delivered != Some(true),
        })
    }
}

/// Writes the prompt and closes the pipe, since omp does nothing before that. False if the agent
/// closed it first.
async fn send(stdin: Option<ChildStdin>, prompt: Option<String>) -> bool {
    let (Some(mut stdin), Some(prompt)) = (stdin, prompt) else {
        return true;
    };
    stdin.write_all(prompt.as_bytes()).await.is_ok() && stdin.flush().await.is_ok()
}

struct Pipe<R> {
    source: Option<R>,
    chunk: Vec<u8>,
}

impl<R: AsyncRead + Unpin> Pipe<R> {
    fn new(source: Option<R>) -> Self {
        Self {
            source,
            chunk: vec![0; READ_BYTES + PAGE_BYTES],
        }
    }

    fn is_open(&self) -> bool {
        self.source.is_some()
    }

    /// The next bytes, or none at the end. Cancel-safe.
    async fn read(&mut self) -> &[u8] {
        let start = self.chunk.as_ptr().addr().wrapping_neg() % PAGE_BYTES;
        let chunk = &mut self.chunk[start..][..READ_BYTES];
        let read = match &mut self.source {
            Some(source) => source.read(chunk).await.unwrap_or(0),
            None => 0,
        };
        if read == 0 {
            self.source = None;
        }
        &chunk[..read]
    }

    /// Reads to the end or until `until`. What is in the pipe by then is still read, however late a
    /// busy machine lets us get to it.
    async fn drain(&mut self, until: Instant, mut take: impl FnMut(&[u8])) {
        let mut late_bytes = 0;
        while self.is_open() && late_bytes <= MAX_PIPE_BYTES {
            let Ok(bytes) = tokio::time::timeout_at(until, self.read()).await else {
                return;
            };
            take(bytes);
            if Instant::now() >= until {
                late_bytes += bytes.len();
            }
        }
    }
}

/// The end of stderr, which is where a reason is.
#[derive(Default)]
struct Tail(VecDeque<u8>);

impl Tail {
    fn push(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
        self.0
            .drain(..self.0.len().saturating_sub(MAX_STDERR_BYTES));
    }
}
