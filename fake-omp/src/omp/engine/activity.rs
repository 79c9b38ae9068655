//! Whether an agent is running, and what has stopped it.

use std::cell::Cell;

use tokio::sync::watch;

/// Why a run is stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interruption {
    /// The process is about to exit, so the run gets no `agent_end`.
    Exit,
    /// `--max-time` has passed.
    Deadline,
    /// A client asked, with this reason.
    Asked(&'static str),
    /// A subagent's parent, which waits for it, has been stopped.
    WithParent,
}

#[derive(Default)]
pub(crate) struct Activity {
    streaming: watch::Sender<bool>,
    interruption: watch::Sender<Option<Interruption>>,
    /// A subagent is waiting between two runs, and can be interrupted as in one.
    is_waiting: Cell<bool>,
    /// No further run begins.
    is_closed: Cell<bool>,
    /// The calls of a reply are being carried out.
    pub(super) is_in_calls: Cell<bool>,
    exits_after_calls: Cell<bool>,
    /// omp began the present attempt by itself, with no prompt.
    pub(super) is_continuation: Cell<bool>,
}

impl Activity {
    pub(super) fn begin(&self) {
        self.interruption.send_replace(None);
        self.streaming.send_replace(true);
    }

    pub(super) fn end(&self) {
        self.streaming.send_replace(false);
    }

    pub(crate) fn is_streaming(&self) -> bool {
        *self.streaming.borrow()
    }

    pub(crate) async fn idle(&self) {
        let mut streaming = self.streaming.subscribe();
        let _ = streaming.wait_for(|streaming| !streaming).await;
    }

    pub(crate) fn interrupt(&self, why: Interruption) {
        if self.is_streaming() || self.is_waiting.get() {
            self.interruption.send_replace(Some(why));
        }
    }

    /// Lets the present calls end, and then stops the run for the process to exit.
    pub(crate) fn exit_after_calls(&self) {
        self.exits_after_calls.set(true);
    }

    pub(super) async fn during_calls<T>(&self, calls: impl Future<Output = T>) -> T {
        self.is_in_calls.set(true);
        let results = calls.await;
        self.is_in_calls.set(false);
        if self.exits_after_calls.get() {
            self.interrupt(Interruption::Exit);
        }
        results
    }

    /// Why the latest run was stopped, if it was.
    pub(crate) fn interrupted(&self) -> Option<Interruption> {
        *self.interruption.borrow()
    }

    pub(super) fn close(&self) {
        self.is_closed.set(true);
        if self.interrupted().is_none() {
            let closed = Interruption::Asked("Request was aborted");
            self.interruption.send_replace(Some(closed));
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.get()
    }

    /// Waits for `future`, or gives the reason if the run is stopped first.
    pub(super) async fn unless_interrupted<T>(
        &self,
        future: impl Future<Output = T>,
    ) -> Result<T, Interruption> {
        let mut interruptions = self.interruption.subscribe();
        tokio::select! {
            biased;
            Ok(why) = interruptions.wait_for(Option::is_some) => Err(why.unwrap_or(Interruption::Exit)),
            value = future => Ok(value),
        }
    }

    /// Waits for `future` outside a run. False if an interruption came first.
    pub(super) async fn wait_between_runs(&self, future: impl Future<Output = ()>) -> bool {
        self.is_waiting.set(true);
        let waited = self.unless_interrupted(future).await;
        self.is_waiting.set(false);
        waited.is_ok()
    }
}
