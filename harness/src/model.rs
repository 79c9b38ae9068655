//! The scripted model: an OpenAI-compatible endpoint on loopback that answers as a scenario says.
//! wiremock serves it, unless a reply must be held or cut, which takes a server that streams.

mod script;
mod streaming;
#[cfg(test)]
mod tests;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fake_omp::scenario::Scenario;
use serde_json::Value;
use tokio::task::JoinSet;
use wiremock::matchers::{method, path};
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use crate::process::Capture;
use crate::sandbox::Gates;
use script::Script;

pub(crate) use script::text_of;

/// It stops listening when it is dropped.
pub(crate) struct Model {
    url: String,
    script: Shared,
    _whole: Option<MockServer>,
    _streaming: JoinSet<()>,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Script>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Script> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Model {
    /// `release` is omp's, which decides how often a failed request comes again.
    pub(crate) async fn start(scenario: Scenario, release: &str, gates: Gates) -> io::Result<Self> {
        let streams = (scenario.children.iter().flat_map(|child| &child.replies))
            .chain(&scenario.replies)
            .any(|reply| reply.hold.is_some() || reply.cut.is_some());
        let script = Shared(Arc::new(Mutex::new(Script::new(scenario, release))));
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        let url = format!("http://{}/v1", listener.local_addr()?);
        let (mut whole, mut tasks) = (None, JoinSet::new());
        if streams {
            listener.set_nonblocking(true)?;
            tasks.spawn(streaming::serve(
                listener.try_into()?,
                script.clone(),
                gates,
            ));
        } else {
            whole = Some(mock(listener, script.clone()).await);
        }
        Ok(Self {
            url,
            script,
            _whole: whole,
            _streaming: tasks,
        })
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// The body of every request so far.
    pub(crate) fn requests(&self) -> Vec<Value> {
        self.script.lock().requests.clone()
    }

    /// Starts the replies again, as the fake does in a new session.
    pub(crate) fn rewind(&self) {
        self.script.lock().rewind();
    }

    /// Says that a new process will be asking, and where it prints.
    pub(crate) fn serve(&self, stdout: &Capture) {
        self.script.lock().begin(stdout.clone());
    }
}

async fn mock(listener: std::net::TcpListener, script: Shared) -> MockServer {
    let server = MockServer::builder().listener(listener);
    let server = server.disable_request_recording().start().await;
    let respond = move |request: &Request| {
        let answer = script.lock().answer(&request.body);
        ResponseTemplate::new(answer.status)
            .set_body_raw(answer.head + &answer.tail, answer.content_type)
            .append_headers(answer.retry_after.map(|wait| ("retry-after", wait)))
            .set_delay(answer.delay)
    };
    let completions = Mock::given(method("POST")).and(path("/v1/chat/completions"));
    completions.respond_with(respond).mount(&server).await;
    server
}
