//! A core with a virtual clock, a host played by hand, and every frame checked against its schema.

mod checker;
mod connections;
mod control;
mod listing;
mod model;
mod output;
mod schedules;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ompkit_protocol::bridge::Token;
use ompkit_protocol::link::{
    self, FromHost, HostDefinition, Init, Op, Outcome, Probe, Row, ToHost,
};
use ompkit_protocol::schema::Schema;
use serde_json::{Value, json};

use super::{Core, Output, Ticket};

const TOKEN: &str = "s3cret";

fn init() -> FromHost {
    FromHost::Init(Init {
        version: link::VERSION,
        token: Token::new(TOKEN),
        dir: "/b".into(),
        pid: 7,
        stale_inode: None,
    })
}

/// A child of session `a`, which is live unless its status says otherwise.
fn child(id: &str, generation: u64, status: &str) -> Row {
    Row {
        id: id.into(),
        generation,
        name: "task".into(),
        kind: "sub".into(),
        status: status.into(),
        live: matches!(status, "running" | "idle"),
        history_agent: Some("task".into()),
        session_file: Some(format!("/store/a/{id}.jsonl")),
        ..Row::default()
    }
}

fn family() -> Vec<Row> {
    vec![
        Row {
            kind: "main".into(),
            session_id: Some("a".into()),
            history_agent: None,
            ..child("Main", 1, "running")
        },
        child("Live", 2, "running"),
        child("Parked", 3, "parked"),
        child("Dead", 4, "aborted"),
        Row {
            kind: "advisor".into(),
            ..child("Advisor", 5, "parked")
        },
        Row {
            live: false,
            history_agent: None,
            ..child("Starting", 6, "running")
        },
    ]
}

fn definitions() -> Outcome {
    let definitions = vec![HostDefinition {
        name: "task".into(),
        description: String::new(),
        source: "plugin".into(),
    }];
    Outcome::Definitions { definitions }
}

struct Rig {
    core: Core,
    now: Instant,
    /// The client that `ask` and `frames` are about.
    client: Ticket,
    sent: Vec<(Ticket, Value)>,
    closed: Vec<Ticket>,
    calls: VecDeque<(u64, Op)>,
    scans: VecDeque<Ticket>,
    warnings: Vec<String>,
}

impl Rig {
    /// Session `a` with its [`family`], and one client that has said `hello`.
    fn new() -> Self {
        let now = Instant::now();
        let mut rig = Self {
            core: Core::new(now),
            now,
            client: 0,
            sent: vec![],
            closed: vec![],
            calls: VecDeque::new(),
            scans: VecDeque::new(),
            warnings: vec![],
        };
        rig.host(&init());
        rig.adopt("a", Probe::default(), family());
        rig.connect();
        rig.hello();
        rig
    }

    fn connect(&mut self) -> Ticket {
        self.client = self.core.handle_connect(self.now);
        self.drain();
        self.client
    }

    fn hello(&mut self) {
        self.line(json!({ "id": 0, "method": "hello", "params": { "token": TOKEN } }));
        self.reply(Outcome::Probed {
            probe: Probe::default(),
        });
        assert_eq!(self.result()["protocol"], 1);
    }

    fn host(&mut self, frame: &FromHost) {
        Schema::HostLink.validate(&json!(frame)).unwrap();
        self.core
            .handle_host(format!("{}\n", json!(frame)).as_bytes(), self.now);
        self.drain();
    }

    fn adopt(&mut self, session: &str, probe: Probe, rows: Vec<Row>) {
        let root = Some(format!("/store/{session}.jsonl"));
        self.host(&FromHost::Adopt {
            session_id: Some(session.into()),
            root,
            probe,
            rows,
        });
    }

    fn change(&mut self, row: Row) {
        self.host(&FromHost::Rows {
            changed: vec![row],
            removed: vec![],
        });
    }

    /// Answers the oldest call, and gives what it asked.
    fn reply(&mut self, outcome: Outcome) -> Op {
        let (call, op) = self.calls.pop_front().expect("a call waits");
        self.host(&FromHost::Reply { call, outcome });
        op
    }

    fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.core.handle_bytes(self.client, bytes.as_ref());
        self.drain();
    }

    fn line(&mut self, frame: Value) {
        self.bytes(format!("{frame}\n"));
    }

    fn ask(&mut self, method: &str, params: Value) {
        self.line(json!({ "id": method, "method": method, "sessionId": "a", "params": params }));
    }

    fn act(&mut self, method: &str, child: &str) {
        self.ask(method, json!({ "agentId": child, "text": "go" }));
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        self.core.handle_time(self.now);
        self.drain();
    }

    /// Takes what the client has received of one type.
    fn frames(&mut self, kind: &str) -> Vec<Value> {
        let taken = self.sent.extract_if(.., |(to, frame)| {
            *to == self.client && frame["type"] == kind
        });
        taken.map(|(_, frame)| frame).collect()
    }

    fn result(&mut self) -> Value {
        match &self.frames("response")[..] {
            [response] if response["ok"] == true => response["result"].clone(),
            other => panic!("expected one result, got {other:?}"),
        }
    }

    /// Takes the responses, each as its error code or `ok`.
    fn codes(&mut self) -> Vec<String> {
        self.frames("response")
            .iter()
            .map(|frame| frame["error"]["code"].as_str().unwrap_or("ok").to_owned())
            .collect()
    }

    fn drain(&mut self) {
        while self.core.serve_frame(self.client, self.now) {}
        while let Some(output) = self.core.poll_output() {
            match output {
                Output::Send(to, frames) => {
                    for line in str::from_utf8(frames.bytes()).unwrap().lines() {
                        assert!(!line.contains(TOKEN) && !line.contains("/store"), "{line}");
                        let frame: Value = serde_json::from_str(line).unwrap();
                        let added = matches!(
                            frame["id"].as_str(),
                            Some("features.get" | "agents.output" | "agents.usage")
                        );
                        let schema = if added {
                            Schema::NoliBridgeOutput
                        } else {
                            Schema::NoliBridge
                        };
                        schema.validate(&frame).unwrap();
                        self.sent.push((to, frame));
                    }
                }
                Output::Host(frame) => {
                    Schema::HostLink.validate(&json!(frame)).unwrap();
                    match frame {
                        ToHost::Call { call, op, .. } => self.calls.push_back((call, op)),
                        ToHost::Warn { text } => self.warnings.push(text),
                        other => panic!("the shell sends {other:?}"),
                    }
                }
                Output::Close(client) => self.closed.push(client),
                Output::Scan(ticket, _) => self.scans.push_back(ticket),
                Output::Listen(_) => {}
                Output::Fail(message) => panic!("{message}"),
            }
        }
    }
}
