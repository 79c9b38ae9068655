//! The harness's client for tests that are not async: each frame is kept until a test claims it.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

pub(crate) use ompkit_harness::client::frame::has as holds;
use ompkit_harness::client::{Dialect, Peer};
use serde_json::Value;
use tokio::runtime::{Builder, Handle};

/// Runs a future to its end. One runtime on a thread of its own serves every pipe and socket, so
/// they move while a test does something else, and this may be called inside another runtime.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let handle = runtime.handle().clone();
        thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        handle
    });
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let _entered = RUNTIME.enter();
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(tokio::task::unconstrained(future));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(value) => return value,
            Poll::Pending => thread::park(),
        }
    }
}

pub(crate) struct Inbox<D> {
    pub(crate) peer: Peer<D>,
    /// Text that no frame may have.
    pub(crate) secret: Option<&'static str>,
    unclaimed: VecDeque<Value>,
}

impl<D: Dialect> Inbox<D> {
    pub(crate) fn new(peer: Peer<D>) -> Self {
        Self {
            peer,
            secret: None,
            unclaimed: VecDeque::new(),
        }
    }

    /// Claims the earliest frame that holds `pattern`, and waits for it if need be.
    #[track_caller]
    pub(crate) fn wait(&mut self, pattern: &Value) -> Value {
        let at = self.find(pattern);
        self.unclaimed.remove(at).unwrap()
    }

    /// Claims that frame and all before it.
    #[track_caller]
    pub(crate) fn through(&mut self, pattern: &Value) -> Vec<Value> {
        let at = self.find(pattern);
        self.unclaimed.drain(..=at).collect()
    }

    #[track_caller]
    fn find(&mut self, pattern: &Value) -> usize {
        let mut at = 0;
        loop {
            match self.unclaimed.get(at) {
                Some(frame) if holds(frame, pattern) => return at,
                Some(_) => at += 1,
                None => assert!(self.pull(pattern), "ended before {pattern}{}", self.tail()),
            }
        }
    }

    /// Claims every frame that has been read.
    pub(crate) fn take(&mut self) -> Vec<Value> {
        self.unclaimed.drain(..).collect()
    }

    /// Claims every frame up to the end of the stream.
    #[track_caller]
    pub(crate) fn rest(&mut self) -> Vec<Value> {
        while self.pull(&"the end".into()) {}
        self.take()
    }

    #[track_caller]
    fn pull(&mut self, wanted: &Value) -> bool {
        let read = block_on(self.peer.read());
        let has_more = match self.peer.all_valid().and(read) {
            Ok(has_more) => has_more,
            Err(why) => panic!(
                "while waiting for {wanted}: {:.900}{}",
                why.to_string(),
                self.tail()
            ),
        };
        for frame in self.peer.frames.drain(..) {
            let leaks = |secret| frame.to_string().contains(secret);
            assert!(!self.secret.is_some_and(leaks), "the secret is in a frame");
            self.unclaimed.push_back(frame);
        }
        has_more
    }

    fn tail(&self) -> String {
        let last = self.unclaimed.iter().rev().take(20).rev();
        last.fold("\nthe last unclaimed frames:".into(), |text, frame| {
            format!("{text}\n  {:.300}", frame.to_string())
        })
    }
}

/// Asserts that a value [`holds`] a JSON pattern.
macro_rules! assert_holds {
    ($value:expr, $($pattern:tt)+) => {{
        let (value, pattern) = (serde_json::json!($value), serde_json::json!($($pattern)+));
        assert!(
            $crate::rpc::inbox::holds(&value, &pattern),
            "expected {pattern}\n     got {:.2000}",
            value.to_string(),
        );
    }};
}
pub(crate) use assert_holds;
