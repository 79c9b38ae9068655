//! The sidecar with 10,000 children and 100 clients, beside smaller ones. This program plays omp.
//!
//! Costs are the sidecar's own CPU time, which other load on the machine disturbs least. They and
//! the memory are read from `/proc`, so this needs Linux.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ompkit_protocol::bridge::{Token, socket_name};
use ompkit_protocol::link::{self, FromHost, Init, Outcome, Probe, Row, ToHost};
use serde_json::{Value, json};

use crate::support::{MIB, NOLI_BRIDGE, figure, quantile};

/// As long as omp's own.
const ROOT: &str = "/home/someone/.omp/agent/sessions/-work-project/2026-01-01T00-00-00-000Z_0198c1a2-7f3e-7000-8000-5f2d6c1b9e44";
const ROUNDS: usize = 7;
const OPERATIONS: u64 = 200;
/// A ratio of two equal costs stays below this.
const NOISE: f64 = 1.25;

pub(crate) fn run() -> Result<()> {
    // An event is written once to each client, so the second tells children from clients.
    let mut sidecars = [
        Sidecar::start(10_000, 100)?,
        Sidecar::start(1000, 100)?,
        Sidecar::start(1000, 10)?,
    ];
    type Operation = fn(&mut Sidecar) -> Result<()>;
    let operations: [(&str, Operation); 3] = [
        ("event", Sidecar::event),
        ("steer", Sidecar::steer),
        ("spawn and kill", Sidecar::kill),
    ];
    for (name, operation) in operations {
        let mut samples = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            for (sidecar, samples) in sidecars.iter_mut().zip(&mut samples) {
                let (before, _) = sidecar.scheduled()?;
                (0..OPERATIONS).try_for_each(|_| operation(sidecar))?;
                samples.push((sidecar.scheduled()?.0 - before) as f64 / 1000.0 / OPERATIONS as f64);
            }
        }
        let [large, fewer_children, tenth] = samples.map(|samples| quantile(&samples, 0.5));
        let ratio = large / fewer_children;
        figure(
            &format!("Sidecar CPU per {name}, 10,000 children and 100 clients"),
            &format!(
                "{large:.0} µs; {ratio:.2} times that with 1,000 children; {tenth:.0} µs with a tenth of each"
            ),
            "does not grow with the children",
            ratio < NOISE,
        );
    }

    let [large, _, tenth] = &mut sidecars;
    large.list()?;
    tenth.list()?;
    sleep(Duration::from_secs(2));
    let (_, before) = large.scheduled()?;
    sleep(Duration::from_secs(12));
    let wakes = large.scheduled()?.1.abs_diff(before);
    let (resident, small) = (large.resident()? / MIB, tenth.resident()? / MIB);
    figure(
        "Sidecar idle, 10,000 children and 100 clients",
        &format!("{resident:.1} MiB ({small:.1} with a tenth of each); {wakes} wake-ups in 12 s"),
        "at most 8 MiB; no wake-ups",
        resident <= 8.0 && wakes == 0,
    );
    Ok(())
}

struct Sidecar {
    process: Child,
    stdin: ChildStdin,
    stdout: BufReader<ChildStdout>,
    clients: Vec<BufReader<UnixStream>>,
    children: u64,
    /// Counts operations, and so picks the child of the next.
    clock: u64,
    _dir: tempfile::TempDir,
}

impl Sidecar {
    fn start(children: u64, clients: usize) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let dir = scratch.path().join("b");
        let mut process = Command::new(NOLI_BRIDGE)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (stdin, stdout) = process
            .stdin
            .take()
            .zip(process.stdout.take())
            .context("no pipes")?;
        let mut sidecar = Self {
            process,
            stdin,
            stdout: BufReader::new(stdout),
            clients: Vec::new(),
            children,
            clock: 0,
            _dir: scratch,
        };
        let init = Init {
            version: link::VERSION,
            token: Token::new("t"),
            dir: dir.display().to_string(),
            pid: 1,
            stale_inode: None,
        };
        sidecar.tell(&FromHost::Init(init))?;
        let rows = (0..children).map(row).collect();
        sidecar.tell(&FromHost::Adopt {
            session_id: Some("s".into()),
            root: Some(format!("{ROOT}.jsonl")),
            probe: Probe::default(),
            rows,
        })?;
        expect(&mut sidecar.stdout, "listening")?;
        for client in 0..clients {
            let stream = UnixStream::connect(dir.join(socket_name(1)))?;
            stream.set_read_timeout(Some(Duration::from_secs(30)))?;
            sidecar.clients.push(BufReader::new(stream));
            sidecar.ask(client, "hello", json!({ "token": "t" }))?;
            sidecar.answer(
                None,
                Outcome::Probed {
                    probe: Probe::default(),
                },
            )?;
            expect(&mut sidecar.clients[client], r#""protocol":1"#)?;
        }
        Ok(sidecar)
    }

    fn next_child(&mut self) -> Row {
        self.clock += 1;
        let mut row = row(self.clock * 7919 % self.children);
        row.last_activity += self.clock;
        row
    }

    fn event(&mut self) -> Result<()> {
        let row = self.next_child();
        self.change(row)
    }

    fn steer(&mut self) -> Result<()> {
        let id = self.next_child().id;
        self.ask(
            0,
            "agents.steer",
            json!({ "agentId": id, "text": "Look at the tests first." }),
        )?;
        self.answer(None, Outcome::Done)?;
        expect(&mut self.clients[0], r#""queued":true"#).map(drop)
    }

    fn kill(&mut self) -> Result<()> {
        let row = Row {
            generation: self.children + self.clock,
            ..self.next_child()
        };
        self.change(row.clone())?;
        self.ask(0, "agents.kill", json!({ "agentId": row.id }))?;
        self.answer(
            Some(Row {
                status: "aborted".into(),
                live: false,
                ..row
            }),
            Outcome::Done,
        )?;
        expect(&mut self.clients[0], r#""killed":true"#).map(drop)
    }

    /// Every client lists once, as it would on connecting.
    fn list(&mut self) -> Result<()> {
        for client in 0..self.clients.len() {
            self.ask(client, "agents.list", json!({}))?;
            let rows = expect(&mut self.clients[client], "discovery")?
                .matches("createdAt")
                .count();
            ensure!(rows as u64 == self.children, "{rows} children were listed");
        }
        Ok(())
    }

    fn tell(&mut self, frame: &FromHost) -> Result<()> {
        Ok(self
            .stdin
            .write_all((serde_json::to_string(frame)? + "\n").as_bytes())?)
    }

    fn change(&mut self, row: Row) -> Result<()> {
        self.tell(&FromHost::Rows {
            changed: vec![row],
            removed: Vec::new(),
        })?;
        self.clients
            .iter_mut()
            .try_for_each(|client| expect(client, "agent.changed").map(drop))
    }

    fn ask(&mut self, client: usize, method: &str, params: Value) -> Result<()> {
        let request = json!({ "id": 1, "method": method, "sessionId": "s", "params": params });
        Ok(self.clients[client]
            .get_mut()
            .write_all(format!("{request}\n").as_bytes())?)
    }

    fn answer(&mut self, effect: Option<Row>, outcome: Outcome) -> Result<()> {
        let ToHost::Call { call, .. } = serde_json::from_str(&expect(&mut self.stdout, "call")?)?
        else {
            anyhow::bail!("the sidecar made no call");
        };
        effect.map_or(Ok(()), |row| self.change(row))?;
        self.tell(&FromHost::Reply { call, outcome })
    }

    /// Nanoseconds on a CPU, and how often it was put on one, over all its threads.
    fn scheduled(&self) -> Result<(u64, u64)> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.id()))
            .context("this needs Linux's /proc")?;
        let mut total = (0, 0);
        for thread in threads {
            let text = fs::read_to_string(thread?.path().join("schedstat"))?;
            let fields: Vec<u64> = text
                .split_whitespace()
                .map(str::parse)
                .collect::<Result<_, _>>()?;
            let [cpu, _, slices] = fields[..] else {
                anyhow::bail!("schedstat has another layout")
            };
            total = (total.0 + cpu, total.1 + slices);
        }
        ensure!(total.0 > 0, "this kernel keeps no scheduler statistics");
        Ok(total)
    }

    fn resident(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB"));
        Ok(kib.context("no VmRSS")?.parse::<f64>()? * 1024.0)
    }
}

impl Drop for Sidecar {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn row(number: u64) -> Row {
    let id = format!("ReviewParser-{number}");
    Row {
        generation: number,
        name: "task".into(),
        kind: "sub".into(),
        parent_id: Some("Main".into()),
        status: "running".into(),
        live: true,
        streaming: true,
        activity: Some(format!(
            "Reading the tests of module {number} for missing cases"
        )),
        history_agent: Some("task".into()),
        session_file: Some(format!("{ROOT}/{id}.jsonl")),
        session_id: None,
        created_at: 1_767_225_600_000,
        last_activity: 1_767_225_600_000,
        id,
    }
}

fn expect(from: &mut impl BufRead, part: &str) -> Result<String> {
    let mut line = String::new();
    from.read_line(&mut line)?;
    ensure!(line.contains(part), "expected {part}, got {line:.200}");
    Ok(line)
}
