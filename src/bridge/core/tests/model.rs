//! An omp for the random schedules: a registry that changes at will, and the extension's duties.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;
use ompkit_protocol::link::{FromHost, Hook, Op, Outcome, Probe, Row, Target};

pub(super) const IDS: [&str; 2] = ["A", "B"];
/// One is a prefix of the other, as are their directories.
const SESSIONS: [&str; 2] = ["a", "ab"];

/// A call that the host has yet to take up.
pub(super) struct Call {
    pub(super) ticket: u64,
    pub(super) session: String,
    pub(super) op: Op,
}

#[derive(Default)]
pub(super) struct Host {
    pub(super) session: &'static str,
    pub(super) rows: BTreeMap<String, Row>,
    pub(super) generations: u64,
    /// What each spawn named, by generation.
    pub(super) definitions: BTreeMap<u64, String>,
    pub(super) probe: Probe,
    /// Changed, and not yet sent.
    marked: BTreeSet<String>,
    /// Sent, and not yet read by the core.
    pub(super) link: VecDeque<FromHost>,
    pub(super) calls: Vec<Call>,
    /// Acted on, and not yet answered.
    pub(super) unanswered: Vec<(u64, Outcome)>,
    pub(super) forgets_generations: bool,
    pub(super) forgets_sessions: bool,
}

impl Host {
    pub(super) fn new(random: &mut Rng) -> Self {
        let mut host = Self {
            session: SESSIONS[0],
            ..Self::default()
        };
        for id in IDS {
            host.register(id, ["running", "parked"][random.usize(..2)]);
        }
        host.adopt();
        host
    }

    pub(super) fn belongs(&self, row: &Row) -> bool {
        row.session_file
            .as_deref()
            .and_then(|file| file.split('/').nth(2))
            == Some(self.session)
    }

    pub(super) fn adopt(&mut self) {
        self.marked.clear();
        self.link.push_back(FromHost::Adopt {
            session_id: Some(self.session.into()),
            root: Some(format!("/store/{}.jsonl", self.session)),
            probe: self.probe,
            rows: self.rows.values().cloned().collect(),
        });
    }

    pub(super) fn switch(&mut self) {
        self.session = SESSIONS[usize::from(self.session == SESSIONS[0])];
        self.adopt();
    }

    pub(super) fn break_or_mend(&mut self, random: &mut Rng) {
        let probe = &mut self.probe;
        let hooks = [
            &mut probe.discover_agents,
            &mut probe.finalize,
            &mut probe.read_tool,
            &mut probe.task_tool,
        ];
        let hook = random.choice(hooks).unwrap();
        *hook = if *hook == Hook::Ok {
            Hook::Missing
        } else {
            Hook::Ok
        };
    }

    fn register(&mut self, id: &str, status: &str) {
        self.generations += 1;
        let session_file = Some(format!("/store/{}/{id}.jsonl", self.session));
        self.rows.insert(
            id.into(),
            Row {
                session_file,
                ..super::child(id, self.generations, status)
            },
        );
        self.marked.insert(id.into());
    }

    /// One step in the life of a child.
    pub(super) fn stir(&mut self, random: &mut Rng) {
        let id = IDS[random.usize(..IDS.len())];
        self.marked.insert(id.into());
        match (random.u8(..8), self.rows.get_mut(id)) {
            (0..=1, _) | (_, None) => {
                self.register(id, "running");
                let row = self.rows.get_mut(id).unwrap();
                (row.live, row.history_agent) = (false, None);
                if random.bool() {
                    row.live = true;
                    self.definitions.insert(self.generations, "task".into());
                    self.sync();
                    self.link.push_back(FromHost::Spawned {
                        id: id.into(),
                        generation: Some(self.generations),
                        agent: "task".into(),
                        session_file: None,
                    });
                }
            }
            (2, _) => drop(self.rows.remove(id)),
            (_, Some(row)) => set_status(
                row,
                ["running", "idle", "parked", "parked", "aborted"][random.usize(..5)],
            ),
        }
        if random.bool() {
            self.sync();
        }
    }

    pub(super) fn sync(&mut self) {
        let (kept, removed): (Vec<_>, Vec<_>) = std::mem::take(&mut self.marked)
            .into_iter()
            .partition(|id| self.rows.contains_key(id));
        if kept.len() + removed.len() > 0 {
            let changed = kept.iter().map(|id| self.rows[id].clone()).collect();
            self.link.push_back(FromHost::Rows { changed, removed });
        }
    }

    /// Takes up a call. Gives the child that it acted on, as that was before.
    pub(super) fn take_up(&mut self, call: &Call, random: &mut Rng) -> Option<Row> {
        let probe = self.probe;
        let hook = match call.op {
            Op::Definitions => probe.discover_agents,
            Op::KillLive { .. } => probe.finalize,
            Op::Release { .. } | Op::ReleaseLive { .. } => probe.task_tool,
            Op::Lookup => probe.read_tool,
            _ => Hook::Ok,
        };
        let row = target(&call.op).and_then(|target| {
            self.rows
                .get_mut(&target.id)
                .filter(|row| row.generation == target.generation || self.forgets_generations)
        });
        let before = row.as_deref().cloned();
        let outcome = match (&call.op, row) {
            (Op::Probe, _) => Outcome::Probed { probe },
            _ if call.session != self.session && !self.forgets_sessions => Outcome::Moved,
            _ if hook != Hook::Ok => Outcome::Unavailable { probe },
            _ if random.u8(..16) == 0 => Outcome::Failed {
                message: "thrown".into(),
            },
            (Op::Definitions, _) => super::definitions(),
            (Op::Lookup, _) => Outcome::LookedUp {
                latched: random.bool(),
                error: None,
            },
            (Op::Usage { .. }, Some(_)) => Outcome::Usage {
                usage: Default::default(),
            },
            (_, Some(row)) if row.status == "aborted" => Outcome::Moved,
            (Op::Steer { .. } | Op::FollowUp { .. }, Some(row)) if row.live => Outcome::Done,
            (Op::Turn { .. }, Some(row)) => {
                set_status(row, "running");
                Outcome::Turned {
                    output: String::new(),
                    exit_code: Some(0),
                    aborted: false,
                }
            }
            (Op::KillLive { .. } | Op::ReleaseLive { .. } | Op::Release { .. }, Some(row))
                if row.live != matches!(call.op, Op::Release { .. }) =>
            {
                // Now and then the child survives.
                if random.u8(..8) > 0 {
                    set_status(row, "aborted");
                }
                Outcome::Done
            }
            _ => Outcome::Moved,
        };
        let acted = matches!(
            outcome,
            Outcome::Done | Outcome::Turned { .. } | Outcome::Usage { .. }
        );
        self.unanswered.push((call.ticket, outcome));
        let child = before.filter(|_| acted)?;
        self.marked.insert(child.id.clone());
        Some(child)
    }

    pub(super) fn answer(&mut self, index: usize) {
        let (call, outcome) = self.unanswered.swap_remove(index);
        self.sync();
        self.link.push_back(FromHost::Reply { call, outcome });
    }
}

fn set_status(row: &mut Row, status: &str) {
    if row.status != "aborted" {
        row.status = status.into();
        row.live = matches!(status, "running" | "idle");
    }
}

pub(super) fn target(op: &Op) -> Option<&Target> {
    match op {
        Op::Probe | Op::Definitions | Op::Lookup => None,
        Op::Steer { target, .. }
        | Op::FollowUp { target, .. }
        | Op::Turn { target, .. }
        | Op::KillLive { target }
        | Op::ReleaseLive { target }
        | Op::Release { target }
        | Op::Messages { target, .. }
        | Op::Usage { target } => Some(target),
    }
}
