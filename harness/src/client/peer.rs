//! The one reader of frames.

use std::ops::{Deref, DerefMut};

use ompkit_protocol::json;
use ompkit_protocol::schema::Violation;
use serde_json::Value;

use super::frame::label;
use super::{MAYBE_SLOW, NoPass, Outcome, ensure};
use crate::host::process::{Exit, Output, Process};

/// How many of the latest frames a failed wait names.
const RECENT_FRAMES: usize = 12;

/// One protocol on one stream.
#[expect(async_fn_in_trait, reason = "no future here crosses a thread")]
pub trait Dialect {
    /// What a report calls its frames.
    const FRAMES: &str;
    /// Where the lines come from.
    const SOURCE: &str = "stdout";

    /// The next line without its line feed, or `None` at the end. It fails at the deadline, and
    /// can be cancelled.
    async fn line(&mut self) -> Outcome<Option<Vec<u8>>>;

    /// Validates a frame, and takes note of what it asks or answers.
    fn receive(&mut self, frame: &Value) -> Outcome;

    /// The line whose last chunk has just been received.
    fn reassembled(&mut self) -> Option<Vec<u8>> {
        None
    }
}

/// Keeps every frame, and validates each as it is read. It dereferences to its dialect.
pub struct Peer<D> {
    /// All that has been read. A chunked frame follows its chunks.
    pub frames: Vec<Value>,
    /// The lines that have been read and not yet observed, as they came.
    pub(crate) unobserved: Vec<u8>,
    /// What has been sent since then, as far as omp may repeat its text.
    pub(crate) given: Vec<Value>,
    /// The other side has ended or hung, or is in a state that no later case can use.
    pub(crate) gone: bool,
    /// How many frames a report has counted.
    pub(crate) counted: usize,
    bad_line: Option<NoPass>,
    dialect: D,
}

impl<D: Dialect> Peer<D> {
    pub fn speaking(dialect: D) -> Self {
        Self {
            frames: Vec::new(),
            unobserved: Vec::new(),
            given: Vec::new(),
            gone: false,
            counted: 0,
            bad_line: None,
            dialect,
        }
    }

    /// Reads one line. False at the end of the stream.
    pub async fn read(&mut self) -> Outcome<bool> {
        let Some(line) = self.dialect.line().await? else {
            return Ok(false);
        };
        if let Err(bad_line) = self.accept(&line) {
            self.bad_line.get_or_insert(bad_line);
        }
        Ok(true)
    }

    fn accept(&mut self, line: &[u8]) -> Outcome {
        self.unobserved.extend(line.iter().chain(b"\n"));
        let frame: Value = json::parse(line).map_err(|_| {
            let expected = format!("only JSON on {}", D::SOURCE);
            NoPass::failed(expected, String::from_utf8_lossy(line))
        })?;
        let valid = self.dialect.receive(&frame);
        self.frames.push(frame);
        let whole = self.dialect.reassembled();
        valid.and(whole.map_or(Ok(()), |line| self.accept(&line)))
    }

    /// Fails for the first bad line since the last call. Reading goes on past such a line, so that
    /// the rest is still observed.
    pub fn all_valid(&mut self) -> Outcome {
        self.bad_line.take().map_or(Ok(()), Err)
    }

    /// The first frame at or after index `from` that is `wanted`.
    pub async fn wait(
        &mut self,
        from: usize,
        what: &str,
        wanted: impl Fn(&Value) -> bool,
    ) -> Outcome<Value> {
        let mut next = from;
        loop {
            if let Some(frame) = self.frames[next..].iter().find(|frame| wanted(frame)) {
                return Ok(frame.clone());
            }
            next = self.frames.len();
            self.read_on(what).await?;
        }
    }

    /// Reads one more line on the way to `what`, which the end of the stream fails.
    pub async fn read_on(&mut self, what: &str) -> Outcome {
        let end = match self.read().await {
            Ok(true) => return Ok(()),
            Ok(false) => format!("the end of {}", D::SOURCE),
            Err(_) => format!("the deadline {MAYBE_SLOW}"),
        };
        self.gone = true;
        let recent = &self.frames[self.frames.len().saturating_sub(RECENT_FRAMES)..];
        let recent = if recent.is_empty() {
            "no frame".into()
        } else {
            recent.iter().map(label).collect::<Vec<_>>().join(", ")
        };
        Err(NoPass::failed(what, format!("{end}, after {recent}")))
    }
}

impl<D: Dialect + AsMut<Process>> Peer<D> {
    /// Reads the rest of stdout and waits for the exit.
    pub async fn ended(&mut self) -> Outcome<(Exit, Output)> {
        while self.read().await? {}
        let output = self.dialect.as_mut().finish().await;
        Ok((output.exit?, output))
    }

    /// Closes stdin, and then waits for the end.
    pub async fn close(&mut self) -> Outcome<(Exit, Output)> {
        let process = self.dialect.as_mut();
        process.track();
        process.close_stdin();
        self.ended().await
    }

    /// Closes stdin and requires exit 0.
    pub(crate) async fn finish(&mut self) -> Outcome<Output> {
        let (exit, output) = self.close().await?;
        ensure(exit == Exit::Code(0), "exit 0 once stdin is closed", exit)?;
        Ok(output)
    }
}

impl<D> Deref for Peer<D> {
    type Target = D;

    fn deref(&self) -> &D {
        &self.dialect
    }
}

impl<D> DerefMut for Peer<D> {
    fn deref_mut(&mut self) -> &mut D {
        &mut self.dialect
    }
}

/// A schema's verdict on `frame`, as an outcome.
pub fn validate(frame: &Value, verdict: Result<(), Violation>) -> Outcome {
    verdict.map_err(|why| NoPass::failed("a valid frame", format!("{why}\nin {frame}")))
}
