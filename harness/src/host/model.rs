//! The scripted model: an endpoint on loopback that answers real omp as a scenario says.
//!
//! `conversation` reads a request in any API, `purpose` says whether it is a turn, `script` chooses the
//! reply, `speech` makes a message of that, and `api` writes it in the API that asked. wiremock serves
//! it, unless a reply must be held or cut, which takes a server that streams.

mod api;
mod children;
mod conversation;
mod positions;
mod purpose;
pub(super) mod retries;
mod script;
mod speech;
mod streaming;
#[cfg(test)]
mod tests;
mod thread;

use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fake_omp::shared::ledger::Event;
use fake_omp::shared::scenario::{self, Scenario};
use serde_json::Value;
use tokio::task::JoinSet;
use wiremock::matchers::method;
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use crate::host::driver::SharedDriver;
use crate::host::gates::Gates;
use crate::host::process::Capture;
use crate::host::staging::Stage;
use retries::HiddenRetries;
use script::Script;

pub(crate) use conversation::text_of;
pub(crate) use positions::Positions;

/// An HTTP request's headers, by their names in lower case.
pub(crate) type Headers = BTreeMap<String, String>;

/// One request of the conversation.
#[derive(Clone)]
pub(crate) struct Received {
    pub(crate) headers: Headers,
    pub(crate) body: Value,
    /// None for the main agent.
    pub(crate) subagent: Option<String>,
}

/// Hands out each request of a model once, also after the model has stopped.
pub(crate) struct RequestLog {
    script: Shared,
    taken: usize,
}

impl RequestLog {
    pub(crate) fn take_new(&mut self) -> Vec<Received> {
        let requests = &self.script.lock().requests;
        requests[std::mem::replace(&mut self.taken, requests.len())..].to_vec()
    }
}

/// What a model needs beside its scenario.
pub(crate) struct Setup {
    /// The models that omp is told of.
    pub(crate) models: Vec<scenario::Model>,
    /// Without gates a reply with `hold` is a mistake, since nothing could release it.
    pub(crate) gates: Option<Gates>,
    /// Stands for `FAKE_OMP_HOME`, where launches are counted.
    pub(crate) home: PathBuf,
    /// With these, each conversation has its own place in the replies. Without, each agent has one.
    pub(crate) positions: Option<Positions>,
    /// Without a stage, omp carries out every call. That is for our own suites, which watch omp untouched.
    pub(crate) stage: Option<Stage>,
    pub(crate) driver: SharedDriver,
    /// Hears why the scenario cannot be played on, and what a report should mention.
    pub(crate) tell: Box<dyn Fn(Event) + Send>,
}

/// It stops listening when it is dropped.
pub(crate) struct Model {
    /// The server that omp is sent to, and then the other.
    addresses: [SocketAddr; 2],
    script: Shared,
    _whole: MockServer,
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
    pub(crate) async fn start(
        scenario: Scenario,
        retries: HiddenRetries,
        setup: Setup,
    ) -> io::Result<Self> {
        let gates = setup.gates.clone();
        let script = Shared(Arc::new(Mutex::new(Script::new(scenario, retries, setup))));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let streaming = listener.local_addr()?;
        let mut tasks = JoinSet::new();
        tasks.spawn(streaming::serve(listener, script.clone(), gates));
        let whole = mock(script.clone(), streaming).await?;
        let mut addresses = [*whole.address(), streaming];
        if script.lock().needs_streaming() {
            addresses.reverse();
        }
        Ok(Self {
            addresses,
            script,
            _whole: whole,
            _streaming: tasks,
        })
    }

    /// Every address at which it listens.
    pub(crate) fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// The models that it serves, each with its base URL. A request names only a model's id, so
    /// its path tells the provider.
    pub(crate) fn served(&self) -> Vec<(scenario::Model, String)> {
        let script = self.script.lock();
        let with_url = |model: &scenario::Model| {
            let url = format!("http://{}{}", self.addresses[0], script.base_path(model));
            (model.clone(), url)
        };
        script.models().iter().map(with_url).collect()
    }

    pub(crate) fn scenario(&self) -> Scenario {
        self.script.lock().scenario.clone()
    }

    /// How many requests have been recognised as the conversation's, and how many have not.
    pub(crate) fn request_counts(&self) -> (usize, usize) {
        let script = self.script.lock();
        (script.requests.len(), script.side_requests)
    }

    /// The body of every request of the conversation so far.
    pub(crate) fn requests(&self) -> Vec<Value> {
        let script = self.script.lock();
        script.requests.iter().map(|it| it.body.clone()).collect()
    }

    /// The headers of those requests.
    pub(crate) fn request_headers(&self) -> Vec<Headers> {
        let script = self.script.lock();
        script
            .requests
            .iter()
            .map(|it| it.headers.clone())
            .collect()
    }

    pub(crate) fn log(&self) -> RequestLog {
        let script = self.script.clone();
        RequestLog { script, taken: 0 }
    }

    /// Starts the replies again, as the fake does in a new session.
    pub(crate) fn rewind(&self) {
        self.script.lock().rewind();
    }

    /// Plays another scenario from its start, on the same models.
    pub(crate) fn replace(&self, scenario: Scenario, retries: HiddenRetries) {
        self.script.lock().replace(scenario, retries);
    }

    /// Says that a new process will be asking, and where it prints.
    pub(crate) fn serve(&self, stdout: &Capture) {
        self.script.lock().begin(stdout.clone());
    }
}

async fn mock(script: Shared, streaming: SocketAddr) -> io::Result<MockServer> {
    let server = MockServer::builder().listener(TcpListener::bind("127.0.0.1:0")?);
    let server = server.disable_request_recording().start().await;
    let respond = move |request: &Request| {
        let (mut script, path) = (script.lock(), request.url.path());
        // omp was given this address for an earlier scenario.
        if script.needs_streaming() {
            let location = format!("http://{streaming}{path}");
            return ResponseTemplate::new(307).insert_header("location", location);
        }
        let headers = request.headers.iter().map(|(name, value)| {
            let value = String::from_utf8_lossy(value.as_bytes());
            (name.to_string(), value.into_owned())
        });
        let answer = script.answer(path, headers.collect(), &request.body);
        ResponseTemplate::new(answer.status)
            .set_body_raw(answer.head + &answer.tail, answer.content_type)
            .append_headers(answer.retry_after.map(|wait| ("retry-after", wait)))
            .set_delay(answer.delay)
    };
    let posts = Mock::given(method("POST")).respond_with(respond);
    posts.mount(&server).await;
    Ok(server)
}
