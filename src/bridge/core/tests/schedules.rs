//! Seeded random schedules: requests, spawns, parks, switches, host faults, disconnects and time,
//! with the link delayed in both directions.

use std::collections::BTreeSet;

use fastrand::Rng;
use rstest::rstest;

use super::checker::{Checker, Verdict};
use super::model::{Call, Host, IDS};
use super::*;
use crate::bridge::core::Transcript;

const SCHEDULES: u64 = 10_000;
const METHODS: [&str; 11] = [
    "agents.steer",
    "agents.steer",
    "agents.followUp",
    "agents.turn",
    "agents.turn",
    "agents.kill",
    "agents.kill",
    "agents.kill",
    "agents.list",
    "agents.usage",
    "definitions.list",
];

/// A rule broken on purpose, to show that the checker sees it.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Sabotage {
    None,
    LoseReply,
    RepeatReply,
    AddField,
    ShareEvents,
    LoseRows,
    ForgetGenerations,
    ForgetSessions,
}

struct Schedule {
    random: Rng,
    sabotage: Sabotage,
    core: Core,
    now: Instant,
    host: Host,
    checker: Checker,
    clients: Vec<Ticket>,
    scans: Vec<Ticket>,
    requests: u64,
}

impl Schedule {
    fn run(seed: u64, sabotage: Sabotage) -> Result<BTreeSet<String>, String> {
        let mut random = Rng::with_seed(seed);
        let now = Instant::now();
        let mut host = Host::new(&mut random);
        host.link.push_front(init());
        host.forgets_generations = sabotage == Sabotage::ForgetGenerations;
        host.forgets_sessions = sabotage == Sabotage::ForgetSessions;
        let mut schedule = Self {
            random,
            sabotage,
            core: Core::new(now),
            now,
            host,
            checker: Checker::default(),
            clients: vec![],
            scans: vec![],
            requests: 0,
        };
        schedule.checker.validates = seed.is_multiple_of(50);
        schedule.settle()?;
        schedule.connect(Some(TOKEN))?;
        schedule.settle()?;
        // Most are short, since a race needs only a few steps. One in a hundred is long.
        let steps = if seed.is_multiple_of(100) { 300 } else { 16 };
        for _ in 0..steps {
            schedule.step()?;
        }
        schedule.settle()?;
        while let Some(deadline) = schedule.core.next_deadline() {
            schedule.pass(deadline.saturating_duration_since(schedule.now))?;
            schedule.settle()?;
        }
        schedule.checker.at_rest(&schedule.core, &schedule.host)?;
        Ok(schedule.checker.reached)
    }

    fn step(&mut self) -> Verdict {
        match self.random.u8(..100) {
            0..25 => self.request()?,
            25..40 => self.host.stir(&mut self.random),
            40..85 => _ = self.progress()?,
            85..88 => self.host.switch(),
            88 => self.host.adopt(),
            89..92 => self.host.break_or_mend(&mut self.random),
            92..96 => {
                let token = [Some(TOKEN), Some(TOKEN), Some("wrong"), None][self.random.usize(..4)];
                self.connect(token)?;
            }
            96..98 => {
                if let Some(&client) = self.random.choice(&self.clients) {
                    self.core.handle_disconnect(client);
                    self.checker.open.retain(|_, (asker, _)| *asker != client);
                    self.clients.retain(|other| *other != client);
                }
            }
            _ => {
                let seconds = self.random.u64(..70);
                self.pass(Duration::from_secs(seconds))?;
            }
        }
        Ok(())
    }

    fn connect(&mut self, token: Option<&str>) -> Verdict {
        let client = self.core.handle_connect(self.now);
        self.clients.push(client);
        self.checker
            .with_token
            .extend((token == Some(TOKEN)).then_some(client));
        token.map_or(Ok(()), |token| {
            self.send(
                client,
                "hello",
                &format!(r#""params":{{"token":"{token}"}}"#),
            )
        })
    }

    fn request(&mut self) -> Verdict {
        let Some(&client) = self
            .random
            .choice(&self.clients)
            .filter(|client| self.core.wants_bytes(**client))
        else {
            return Ok(());
        };
        let (method, id) = (
            METHODS[self.random.usize(..METHODS.len())],
            IDS[self.random.usize(..IDS.len())],
        );
        let (session, number) = (self.host.session, self.requests);
        self.send(client, method, &format!(r#""sessionId":"{session}","params":{{"agentId":"{id}","text":"{session} {number}"}}"#))
    }

    fn send(&mut self, client: Ticket, method: &'static str, fields: &str) -> Verdict {
        self.requests += 1;
        self.checker.open.insert(self.requests, (client, method));
        let line = format!(
            "{{\"id\":{},\"method\":\"{method}\",{fields}}}\n",
            self.requests
        );
        self.core.handle_bytes(client, line.as_bytes());
        self.core.serve_frame(client, self.now);
        self.drain()
    }

    /// Moves one thing that is under way. False if nothing is.
    fn progress(&mut self) -> Result<bool, String> {
        let queues = [
            self.host.link.len(),
            self.host.calls.len(),
            self.host.unanswered.len(),
            self.scans.len(),
        ];
        let busy: Vec<usize> = (0..queues.len())
            .filter(|&queue| queues[queue] > 0)
            .collect();
        let Some(queue) = self.random.choice(busy) else {
            return Ok(false);
        };
        let index = self.random.usize(..queues[queue]);
        match queue {
            0 => match self.host.link.pop_front() {
                Some(FromHost::Rows { .. }) if self.sabotage == Sabotage::LoseRows => {}
                frame => {
                    let mut line = serde_json::to_vec(&frame).unwrap();
                    line.push(b'\n');
                    self.core.handle_host(&line, self.now);
                }
            },
            1 => {
                let call = self.host.calls.swap_remove(index);
                if let Some(child) = self.host.take_up(&call, &mut self.random) {
                    self.checker.acted(&self.host, &call, &child)?;
                }
            }
            2 => self.host.answer(index),
            _ => {
                let found = IDS.iter().chain(&["Stub"]).map(|&id| Transcript {
                    id: id.into(),
                    stamp: (0, None),
                    written: None,
                });
                self.core
                    .handle_scan(self.scans.swap_remove(index), Ok(found.collect()), self.now);
            }
        }
        self.drain().map(|()| true)
    }

    fn settle(&mut self) -> Verdict {
        loop {
            self.host.sync();
            if !self.progress()? {
                return Ok(());
            }
        }
    }

    fn pass(&mut self, time: Duration) -> Verdict {
        self.now += time;
        self.core.handle_time(self.now);
        self.drain()
    }

    fn drain(&mut self) -> Verdict {
        while let Some(output) = self.core.poll_output() {
            match output {
                Output::Send(client, frames) => {
                    for line in str::from_utf8(frames.bytes()).unwrap().lines() {
                        self.deliver(client, line)?;
                    }
                }
                Output::Host(ToHost::Call {
                    call,
                    session_id,
                    op,
                }) => {
                    let call = Call {
                        ticket: call,
                        session: session_id,
                        op,
                    };
                    self.checker.called(&call)?;
                    self.host.calls.push(call);
                }
                Output::Close(client) => self.clients.retain(|other| *other != client),
                Output::Scan(ticket, _) => self.scans.push(ticket),
                Output::Fail(message) => return Err(message),
                Output::Listen(_) | Output::Host(_) => {}
            }
        }
        Ok(())
    }

    fn deliver(&mut self, client: Ticket, line: &str) -> Verdict {
        let checker = &mut self.checker;
        match self.sabotage {
            Sabotage::LoseReply if line.contains("queued") => Ok(()),
            Sabotage::RepeatReply => checker
                .received(client, line)
                .and(checker.received(client, line)),
            Sabotage::AddField => {
                checker.received(client, &line.replace(r#""live":"#, r#""path":"/","live":"#))
            }
            Sabotage::ShareEvents if line.contains("agent.changed") => self
                .clients
                .iter()
                .try_for_each(|&anyone| checker.received(anyone, line)),
            _ => checker.received(client, line),
        }
    }
}

#[test]
fn the_invariants_hold_in_every_schedule() {
    let mut reached = BTreeSet::new();
    for seed in 0..SCHEDULES {
        reached.extend(
            Schedule::run(seed, Sabotage::None)
                .unwrap_or_else(|broken| panic!("seed {seed}: {broken}")),
        );
    }
    let codes = "unauthorized stale_session unknown_agent definition_required parked already_terminal busy capability_unavailable internal";
    for wanted in codes.split(' ').chain(METHODS) {
        assert!(reached.contains(wanted), "no schedule reached {wanted}");
    }
}

#[rstest]
#[case(Sabotage::LoseReply, "a request got no reply")]
#[case(Sabotage::RepeatReply, "a reply answers no open request")]
#[case(Sabotage::AddField, "a frame is not valid")]
#[case(Sabotage::ShareEvents, "a frame came before hello")]
#[case(Sabotage::LoseRows, "the copy differs from the registry")]
#[case(Sabotage::ForgetGenerations, "a call acted on a replaced child")]
#[case(Sabotage::ForgetSessions, "a call acted on another root's child")]
fn the_checker_catches_a_broken_rule(#[case] sabotage: Sabotage, #[case] complaint: &str) {
    let first = (0..SCHEDULES).find_map(|seed| Schedule::run(seed, sabotage).err());
    assert_eq!(first.as_deref(), Some(complaint));
}
