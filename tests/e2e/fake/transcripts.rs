//! Where session files go, and that a resume finds its place with no mark of the fake's in them.
//! The baselines hold their entries to real omp's.

use std::fs;
use std::path::{Path, PathBuf};

use rstest::rstest;

use super::{fake, run};
use crate::support::{Scratch, repo};

const COUNTING: &str = r#"reply = [{ text = "one" }, { text = "two" }, { text = "three" }]"#;

fn transcripts(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten();
    let found = paths.map(|it| it.unwrap().path()).flat_map(|path| {
        if path.extension().is_some_and(|it| it == "jsonl") {
            vec![path]
        } else {
            transcripts(&path)
        }
    });
    found.collect()
}

#[rstest]
#[case("PI_CODING_AGENT_DIR", "agent", "work/agent/sessions")]
#[case("PI_CODING_AGENT_SESSION_DIR", "kept", "work/kept")]
#[case("OMP_PROFILE", "seat", "fake/profiles/seat/agent/sessions")]
#[case("PI_PROFILE", "default", "fake/agent/sessions")]
#[case::omps_own_if_named(
    "PI_CODING_AGENT_DIR",
    "../home/.omp/agent",
    "home/.omp/agent/sessions"
)]
fn omps_variables_choose_the_folder(#[case] name: &str, #[case] value: &str, #[case] folder: &str) {
    let scratch = Scratch::new();
    let id = run(fake(&scratch, COUNTING).env(name, value), "Hi").session();
    let saved = transcripts(&scratch.path(""));
    assert!(
        saved.len() == 1 && saved[0].starts_with(scratch.path(folder)),
        "{saved:?}"
    );
    let resumed = run(
        fake(&scratch, COUNTING).env(name, value).args(["-r", &id]),
        "Hi",
    );
    assert_eq!(resumed.answer(), "two");
}

#[rstest]
fn each_copy_of_a_transcript_goes_on_from_where_it_was_made(#[values("fake", "other")] home: &str) {
    let scratch = Scratch::new();
    run(fake(&scratch, COUNTING).args(["-r", "s.jsonl"]), "Hi");
    for copy in ["a.jsonl", "b.jsonl"] {
        fs::copy(
            scratch.path("work/s.jsonl"),
            scratch.path("work").join(copy),
        )
        .unwrap();
        let mut command = fake(&scratch, COUNTING);
        command
            .env("FAKE_OMP_HOME", scratch.path(home))
            .args(["-r", copy]);
        assert_eq!(
            ["two", "three"],
            [(); 2].map(|()| run(&mut command, "Hi").answer())
        );
    }
}

/// The samples are never changed: every later release must go on reading them.
#[test]
fn a_session_with_its_replies_noted_apart_still_resumes() {
    let scratch = Scratch::new();
    let sample = |name: &str| fs::read_to_string(repo("fake-omp/samples").join(name)).unwrap();
    let session = scratch.write("saved.jsonl", sample("session-2.jsonl"));
    scratch.write(
        "fake/run/replies/7f4affe5bdc96aa6",
        sample("session-2.replies"),
    );
    let mut command = fake(&scratch, &sample("scenario-1.toml"));
    let done = run(command.arg("--resume").arg(session), "Again");
    assert_eq!(done.answer(), "Second answer.");
    // Only the notes tell that the first reply, an error, has been used.
    assert!(
        done.events()
            .iter()
            .all(|event| event["type"] != "auto_retry_start")
    );
}
