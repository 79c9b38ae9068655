//! Real omp with twenty children at work: how soon a listing comes, and what the extension costs.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ompkit::bridge::{self, Client, Token, method};
use ompkit_harness::host::process::{Exit, Process};
use ompkit_harness::host::sandbox::Sandbox;
use ompkit_harness::host::target::Target;
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval};

use crate::real_omp::{self, LIMIT};
use crate::support::{Meter, NOLI_BRIDGE, figure, quantile};

const CHILDREN: usize = 20;
const DELTAS: usize = 400;
const REQUEST_EVERY: Duration = Duration::from_millis(20);
const CPU_PAIRS: usize = 41;
const TOKEN: &str = "benchmark";

pub(crate) fn latency() -> Result<()> {
    real_omp::block_on(async {
        let mut omp = Busy::start(&real_omp::real().await?, true).await?;
        let socket = bridge::find_socket(omp.sandbox.path("bridge"), None)?;
        let (stop, stopped) = tokio::sync::oneshot::channel();
        // On a thread of its own, or it would wait behind this one's reading of omp's frames.
        let lister = std::thread::spawn(move || {
            let mut times = Vec::new();
            real_omp::block_on(async {
                let client = Client::connect(socket, &Token::new(TOKEN)).await?;
                tokio::select! {
                    failed = list_forever(&client, &mut times) => failed,
                    _ = stopped => Ok(()),
                }
            })
            .map(|()| times)
        });
        let over_rpc = omp.work(true).await?;
        let _ = stop.send(());
        let bridged = lister.join().expect("it does not panic")?;
        omp.finish().await?;
        let [ours, theirs] = [&bridged, &over_rpc].map(|times| quantile(times, 0.99));
        figure(
            "`agents.list` while 20 real children work, beside `get_subagents` over omp's RPC",
            &format!(
                "99th percentile {:.0} times lower ({ours:.1} ms of {} requests, {theirs:.0} ms of {})",
                theirs / ours,
                bridged.len(),
                over_rpc.len()
            ),
            "100 times lower",
            theirs / ours >= 100.0,
        );
        Ok(())
    })
}

pub(crate) fn load() -> Result<()> {
    real_omp::block_on(async {
        let target = real_omp::real().await?;
        let (mut extra, mut without) = (Vec::new(), Vec::new());
        for pair in 0..CPU_PAIRS {
            let mut seconds = [0.0; 2];
            // Each goes first in turn, so that a drift in the machine's speed falls on both.
            for bridged in [pair % 2 == 0, pair % 2 == 1] {
                let mut omp = Busy::start(&target, bridged).await?;
                omp.work(false).await?;
                seconds[usize::from(bridged)] = omp.finish().await?.as_secs_f64();
            }
            extra.push((seconds[1] / seconds[0] - 1.0) * 100.0);
            without.push(seconds[0]);
        }
        // The true median lies between these ranks with 95% confidence.
        let margin = 1.0 / (CPU_PAIRS as f64).sqrt() + 0.5 / CPU_PAIRS as f64;
        let [low, median, high] = [0.5 - margin, 0.5, 0.5 + margin].map(|at| quantile(&extra, at));
        figure(
            "omp's CPU time with 20 children, with the extension beside without",
            &format!(
                "{median:+.1}% of {:.1} s ({low:+.1}% to {high:+.1}% with 95% confidence)",
                quantile(&without, 0.5)
            ),
            "under 2% more",
            median < 2.0,
        );
        Ok(())
    })
}

/// A slow reply delays the next requests, so each is timed from when it was due.
async fn list_forever(client: &Client, times: &mut Vec<f64>) -> Result<()> {
    let mut tick = interval(REQUEST_EVERY);
    let mut replied = Instant::now();
    loop {
        let due = tick.tick().await.into_std();
        let sent = if replied > due { due } else { Instant::now() };
        client.request(&method::ListAgents::default()).await?;
        replied = Instant::now();
        times.push((replied - sent).as_secs_f64() * 1000.0);
    }
}

struct Busy {
    process: Process,
    sandbox: Sandbox,
    meter: Meter,
}

impl Busy {
    async fn start(target: &Target, bridged: bool) -> Result<Self> {
        let sandbox = Sandbox::new(target, &scenario(), LIMIT).await?;
        let meter = Meter::new()?;
        let mut command = real_omp::metered(&sandbox, &meter)?;
        command.args(["--mode", "rpc-ui"]);
        if bridged {
            let extension = bridge::write_extension(sandbox.path("extension"), &[NOLI_BRIDGE])?;
            (command.arg("-e").arg(extension))
                .env(bridge::DIR_VARIABLE, sandbox.path("bridge"))
                .env(bridge::TOKEN_VARIABLE, TOKEN);
        }
        let mut omp = Self {
            process: sandbox.spawn(command)?,
            sandbox,
            meter,
        };
        omp.send(json!({ "type": "set_subagent_subscription", "level": "progress" }));
        while omp.frame().await?["type"] != "response" {}
        Ok(omp)
    }

    /// Runs the children to their end. With `poll`, gives the milliseconds of each read meanwhile.
    async fn work(&mut self, poll: bool) -> Result<Vec<f64>> {
        self.send(json!({ "type": "prompt", "message": "Delegate." }));
        let mut tick = interval(REQUEST_EVERY);
        tick.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let (mut sent, mut times, mut completed) = (VecDeque::new(), Vec::new(), 0);
        while completed < CHILDREN || !sent.is_empty() {
            let frame = tokio::select! {
                frame = self.frame() => frame?,
                _ = tick.tick(), if poll && completed < CHILDREN => {
                    self.send(json!({ "type": "get_subagents" }));
                    sent.push_back(Instant::now());
                    continue;
                }
            };
            if frame["command"] == "get_subagents" {
                let asked = sent.pop_front().context("a reply to nothing")?;
                times.push(asked.elapsed().as_secs_f64() * 1000.0);
            } else if frame["type"] == "subagent_lifecycle" {
                let status = &frame["payload"]["status"];
                ensure!(
                    status == "started" || status == "completed",
                    "a child {status}"
                );
                completed += usize::from(status == "completed");
            }
        }
        Ok(times)
    }

    /// The CPU time of omp and of the processes that it waited for.
    async fn finish(&mut self) -> Result<Duration> {
        let output = self.process.finish().await;
        ensure!(
            output.exit == Ok(Exit::Code(0)),
            "omp failed: {}",
            output.stderr
        );
        Ok(self.meter.cost()?.cpu)
    }

    fn send(&self, command: Value) {
        self.process.send(format!("{command}\n"));
    }

    async fn frame(&mut self) -> Result<Value> {
        let line = self.process.line().await?;
        let line = line.with_context(|| format!("omp ended: {}", self.process.stderr().text()))?;
        Ok(ompkit_protocol::json::parse(&line)?)
    }
}

/// Each child streams its deltas, and runs commands that print 0.6 and 1.3 MB.
fn scenario() -> String {
    let task = |n: usize| json!({ "name": format!("C{n}"), "agent": "task", "task": "Work." });
    let tasks: Vec<Value> = (0..CHILDREN).map(task).collect();
    // No two are alike, since omp drops a reply that repeats itself.
    let deltas: Vec<String> = (0..DELTAS).map(|n| format!("w{:x} ", n * 7919)).collect();
    let bash =
        |command: &str| json!({ "name": "bash", "args": { "i": "Counting", "command": command } });
    json!({
        "reply": [
            { "tool": { "name": "task", "args": { "i": "Delegating", "context": "None", "tasks": tasks } } },
            { "text": "Noted.", "repeat": true },
        ],
        "child": [{ "name": "*", "reply": [
            { "text": deltas, "tool": bash("seq 100000") },
            { "tool": bash("seq 200000") },
            { "tool": { "name": "yield", "args": { "data": { "answer": "done" } } } },
        ] }],
    })
    .to_string()
}
