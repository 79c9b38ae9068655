//! Scope, vocabularies, definitions and discovery.

use ompkit_protocol::link::Hook;
use rstest::rstest;

use super::*;
use crate::bridge::core::Transcript;

impl Rig {
    fn listed(&mut self, id: &str) -> Option<Value> {
        self.ask("agents.list", json!({ "persisted": false }));
        self.result()["agents"]
            .as_array()
            .unwrap()
            .iter()
            .find(|row| row["id"] == id)
            .cloned()
    }

    fn spawned(&mut self, id: &str, generation: Option<u64>, agent: &str, file: Option<&str>) {
        self.host(&FromHost::Spawned {
            id: id.into(),
            generation,
            agent: agent.into(),
            session_file: file.map(Into::into),
        });
    }

    /// Starts a listing that finds these transcripts, each of this size, beside a registered one.
    fn discover(&mut self, ids: &[&str], size: u64) {
        self.discover_written(ids, size, None);
    }

    fn discover_written(&mut self, ids: &[&str], size: u64, written: Option<std::time::Instant>) {
        self.ask("agents.list", json!({}));
        let found = ids.iter().chain(&["Live"]).map(|&id| Transcript {
            id: id.into(),
            stamp: (size, None),
            written,
        });
        self.core.handle_scan(
            self.scans.pop_front().unwrap(),
            Ok(found.collect()),
            self.now,
        );
        self.drain();
    }

    fn discovery(&mut self) -> Value {
        let found = &self.result()["discovery"];
        json!([
            found["status"],
            found["reason"],
            found["restored"],
            found["pending"]
        ])
    }
}

#[rstest]
#[case::nested(Some("/store/a/Live/X.jsonl"), true)]
#[case::sibling_with_the_prefix(Some("/store/ab/X.jsonl"), false)]
#[case::the_root_itself(Some("/store/a.jsonl"), false)]
#[case::climbs_out(Some("/store/a/../b/X.jsonl"), false)]
#[case::no_transcript(None, false)]
fn a_child_belongs_only_if_its_transcript_is_inside_the_root(
    #[case] file: Option<&str>,
    #[case] belongs: bool,
) {
    let mut rig = Rig::new();
    rig.change(Row {
        session_file: file.map(Into::into),
        ..child("X", 9, "parked")
    });
    assert_eq!(rig.listed("X").is_some(), belongs);
    assert_eq!(rig.frames("event").len(), usize::from(belongs));
    rig.act("agents.steer", "X");
    assert_eq!(
        rig.codes(),
        [if belongs { "parked" } else { "unknown_agent" }]
    );
}

#[rstest]
#[case::a_spawn_under_way(1, 59, false)]
#[case::a_spawn_that_failed(1, 60, true)]
#[case::left_before_the_adoption(0, 1, true)]
fn omp_is_not_asked_about_a_transcript_that_it_has_just_written(
    #[case] after_adoption: u64,
    #[case] age: u64,
    #[case] asked: bool,
) {
    let mut rig = Rig::new();
    rig.pass(std::time::Duration::from_secs(after_adoption));
    let written = rig.now;
    rig.pass(std::time::Duration::from_secs(age));
    rig.discover_written(&["Stub"], 1, Some(written));
    assert_eq!(rig.calls.len(), usize::from(asked));
    if !asked {
        let declined = json!(["skipped", "host_declined", [], ["Stub"]]);
        assert_eq!(rig.discovery(), declined);
    }
}

#[test]
fn the_main_row_belongs_by_its_session_id() {
    let mut rig = Rig::new();
    assert!(rig.listed("Main").is_some());
    rig.change(Row {
        session_id: Some("b".into()),
        ..family().remove(0)
    });
    assert_eq!(rig.listed("Main"), None);
}

#[test]
fn words_that_omp_adds_go_out_as_unknown() {
    let mut rig = Rig::new();
    rig.change(Row {
        kind: "daemon".into(),
        ..child("X", 9, "terminated")
    });
    let row = rig.listed("X").unwrap();
    assert_eq!(
        (&row["kind"], &row["state"]),
        (&json!("unknown"), &json!("unknown"))
    );
    rig.ask("definitions.list", json!({}));
    rig.reply(definitions());
    assert_eq!(rig.result()["definitions"][0]["source"], "unknown");
}

#[test]
fn a_removed_child_gets_a_last_row_without_a_session() {
    let mut rig = Rig::new();
    rig.host(&FromHost::Rows {
        changed: vec![],
        removed: vec!["Live".into(), "Nobody".into()],
    });
    assert!(matches!(&rig.frames("event")[..], [last] if last["agent"]["live"] == false));
    assert_eq!(rig.listed("Live"), None);
}

#[rstest]
fn a_definition_belongs_to_one_entry(
    #[values(None, Some("/store/a/Starting.jsonl"))] file: Option<&str>,
) {
    let mut rig = Rig::new();
    rig.spawned(
        "Starting",
        Some(6),
        "other",
        Some("/store/b/Starting.jsonl"),
    );
    rig.spawned("Starting", Some(5), "other", file);
    rig.spawned("Main", Some(1), "other", None);
    rig.spawned("Later", None, "other", None);
    rig.spawned("Starting", Some(6), "scout", file);
    rig.spawned("Starting", Some(6), "other", file);
    assert!(matches!(&rig.frames("event")[..], [one] if one["agent"]["definition"] == "scout"));
    rig.adopt("b", Probe::default(), family());
    rig.adopt("a", Probe::default(), family());
    assert_eq!(rig.listed("Starting").unwrap()["definition"], "scout");
    for (id, generation) in [("Starting", 9), ("Later", 10)] {
        rig.change(Row {
            history_agent: None,
            ..child(id, generation, "running")
        });
        assert_eq!(rig.listed(id).unwrap()["definition"], Value::Null);
    }
}

fn looked_up(latched: bool, error: Option<&str>) -> Outcome {
    Outcome::LookedUp {
        latched,
        error: error.map(Into::into),
    }
}

#[rstest]
#[case::restored(Some("parked"), looked_up(false, Some("x")), json!(["complete", null, ["X"], []]), false)]
#[case::spawned_meanwhile(Some("running"), looked_up(true, None), json!(["complete", null, [], []]), false)]
#[case::declined(None, looked_up(true, None), json!(["skipped", "host_declined", [], ["X"]]), false)]
#[case::threw(None, looked_up(false, Some("/store/a/X")), json!(["inconclusive", "lookup_failed", [], ["X"]]), true)]
#[case::no_latch(None, looked_up(false, None), json!(["inconclusive", "no_scan_evidence", [], ["X"]]), true)]
#[case::tool_gone(
    None,
    Outcome::Unavailable { probe: Probe { read_tool: Hook::Missing, ..Probe::default() } },
    json!(["unavailable", "capability_unavailable", [], ["X"]]),
    true
)]
fn a_lookup_is_judged_by_its_evidence(
    #[case] registered: Option<&str>,
    #[case] outcome: Outcome,
    #[case] expected: Value,
    #[case] asks_again: bool,
) {
    let mut rig = Rig::new();
    rig.discover(&["X"], 1);
    if let Some(status) = registered {
        rig.change(child("X", 9, status));
    }
    assert_eq!(rig.reply(outcome), Op::Lookup);
    assert_eq!(rig.discovery(), expected);
    rig.discover(&["X"], 1);
    assert_eq!(rig.calls.len(), usize::from(asks_again));
}

#[test]
fn a_declined_transcript_is_looked_up_again_when_it_changes_or_at_an_adoption() {
    let mut rig = Rig::new();
    for (size, adopt) in [(1, false), (2, false), (2, true)] {
        if adopt {
            rig.adopt("a", Probe::default(), family());
        }
        rig.discover(&["Stub"], size);
        rig.reply(looked_up(true, None));
        assert_eq!(rig.discovery()[1], "host_declined");
        rig.discover(&["Stub"], size);
        assert_eq!(
            rig.discovery(),
            json!(["skipped", "previously_declined", [], ["Stub"]])
        );
    }
}

#[test]
fn with_nothing_to_restore_omp_is_not_asked() {
    let mut rig = Rig::new();
    rig.discover(&[], 1);
    assert_eq!(rig.discovery(), json!(["none", null, [], []]));
    rig.adopt(
        "a",
        Probe {
            read_tool: Hook::Missing,
            ..Probe::default()
        },
        family(),
    );
    rig.discover(&[], 1);
    assert_eq!(rig.discovery()[0], "not_requested");
    rig.host(&FromHost::Adopt {
        session_id: Some("a".into()),
        root: None,
        probe: Probe::default(),
        rows: family(),
    });
    rig.ask("agents.list", json!({ "persisted": true }));
    assert_eq!(rig.discovery()[1], "no_root");
    assert!(rig.calls.is_empty());
}

#[test]
fn a_flood_of_listings_queues_one_scan_at_a_time() {
    let mut rig = Rig::new();
    for _ in 0..3 {
        rig.ask("agents.list", json!({}));
    }
    assert_eq!(rig.scans.len(), 1);
    rig.core.handle_scan(
        rig.scans[0],
        Err(std::io::ErrorKind::PermissionDenied.into()),
        rig.now,
    );
    rig.drain();
    assert_eq!(
        (rig.discovery()[0].as_str(), rig.scans.len()),
        (Some("inconclusive"), 2)
    );
}
