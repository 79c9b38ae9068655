//! The shell steps of the GitHub action that install ompkit, check omp and run a user's command.

use std::fs;

use predicates::str::contains;
use rstest::rstest;

use crate::agent::install;
use crate::support::{OMPKIT, Scratch, repo};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn step(scratch: &Scratch, script: &str) -> assert_cmd::Command {
    let mut bash = scratch.run("bash");
    bash.arg(repo(".github/actions/check").join(script))
        .env("GITHUB_OUTPUT", scratch.write("output", ""))
        .env("GITHUB_PATH", scratch.path("path"))
        .env("RUNNER_TEMP", scratch.path("tmp"))
        .envs([("RUNNER_OS", "macOS"), ("RUNNER_ARCH", "ARM64")]);
    bash
}

fn output(scratch: &Scratch) -> String {
    fs::read_to_string(scratch.path("output")).unwrap()
}

#[rstest]
#[case("", "cd /\nomp -p Hi | grep 'printed hi'", 0, "good")]
#[case("", "sh -c 'exit 2' | cat\ntrue", 2, "bad")]
#[case("^18", "true", 2, "could-not-run")]
fn the_command_runs_as_a_step_would(
    #[case] versions: &str,
    #[case] command: &str,
    #[case] code: i32,
    #[case] result: &str,
) {
    let scratch = Scratch::new();
    let inputs = [
        ("OMP_VERSIONS", versions),
        ("SCENARIO", "tool-loop"),
        ("COMMAND", command),
    ];
    step(&scratch, "run.sh").envs(inputs).assert().code(code);
    assert_eq!(output(&scratch), format!("result={result}\n"));
}

#[rstest]
#[case("Linux", "x86_64-unknown-linux-gnu")]
#[case("Windows", "x86_64-pc-windows-msvc")]
fn the_archive_is_that_of_the_runners_system(#[case] system: &str, #[case] target: &str) {
    let scratch = Scratch::new();
    install(&scratch, "gh", "echo \"$7\" >&2; exit 1");
    let (mut download, tag) = (step(&scratch, "install.sh"), format!("v{VERSION}"));
    download.envs([("ACTION_REPOSITORY", "a/b"), ("ACTION_REF", &tag)]);
    download.envs([("RUNNER_OS", system), ("RUNNER_ARCH", "X64")]);
    let asked = format!("ompkit-{VERSION}-{target}.tar.gz*\n");
    download.arg("download").assert().stderr(asked);
}

#[rstest]
#[case::the_tag(&format!("v{VERSION}"), "", Some(true))]
#[case::its_commit("abc123", "", Some(true))]
#[case::a_branch("main", "", Some(false))]
#[case::a_local_path("", "", Some(false))]
#[case::no_release("abc123", "exit 1", Some(false))]
#[case::a_damaged_archive("abc123", "echo >>$archive", None)]
fn a_releases_programs_are_used_for_its_code_alone(
    #[case] reference: &str,
    #[case] mishap: &str,
    #[case] is_downloaded: Option<bool>,
) {
    let scratch = Scratch::new();
    let gh = format!(
        "[ $1 = api ] && echo abc123 && exit
        cd $9 && mkdir top && touch top/ompkit && archive=ompkit-{VERSION}-aarch64-apple-darwin.tar.gz
        tar -czf $archive top && shasum -a 256 $archive >$archive.sha256; {mishap}"
    );
    install(&scratch, "gh", &gh);
    let mut download = step(&scratch, "install.sh");
    download
        .arg("download")
        .envs([("ACTION_REPOSITORY", "a/b"), ("ACTION_REF", reference)]);
    download.assert().code(i32::from(is_downloaded.is_none()));
    let is_installed = scratch.path("tmp/ompkit/bin/ompkit").exists();
    assert_eq!(is_installed, is_downloaded == Some(true));
    assert_eq!(
        output(&scratch).starts_with("build-key="),
        is_downloaded == Some(false)
    );
}

#[test]
fn a_build_is_clear_of_the_callers_toolchain_and_settings() {
    let scratch = Scratch::new();
    install(&scratch, "rustup", "");
    install(
        &scratch,
        "cargo",
        r#"test -f Cargo.lock && echo "$RUSTUP_TOOLCHAIN:$RUSTFLAGS:$PWD""#,
    );
    let mut build = step(&scratch, "install.sh");
    build
        .arg("build")
        .envs([("RUSTUP_TOOLCHAIN", "1.60"), ("RUSTFLAGS", "-Dwarnings")]);
    let toolchain = env!("CARGO_PKG_RUST_VERSION");
    build
        .assert()
        .success()
        .stdout(contains(format!("{toolchain}::")));
}

/// A stand-in for `ompkit` plays the release that `omp-version` names with the fake, on one check.
#[test]
fn the_first_night_is_green_and_later_ones_are_compared_with_what_was_accepted() {
    let scratch = Scratch::new();
    let ompkit = format!(
        r#"for word do
            shift
            case $word in
                --omp-version=*) export FAKE_OMP_VERSION="${{word#*=}}"; word=--check=conversations/length
            esac
            set -- "$@" "$word"
        done
        exec '{OMPKIT}' "$@""#
    );
    install(&scratch, "ompkit", &ompkit);
    for (release, accept, result, is_kept) in [
        ("18.2.3", "false", "good", true),
        ("18.2.3", "false", "good", false),
        ("18.3.4", "false", "bad", false),
        ("18.3.4", "true", "good", true),
        ("18.3.4", "false", "good", false),
    ] {
        let mut night = step(&scratch, "check.sh");
        night
            .envs(["SUITES", "SCENARIO", "STRICT", "KNOWN"].map(|name| (name, "")))
            .envs([
                ("OMP_VERSIONS", release),
                ("ACCEPT", accept),
                ("BASELINE", "omp.json"),
            ])
            .env("GITHUB_STEP_SUMMARY", scratch.write("summary", ""));
        night.assert().code(i32::from(result == "bad"));
        let outputs = output(&scratch);
        assert!(outputs.contains(&format!("result={result}\n")), "{outputs}");
        assert_eq!(
            outputs.contains("keep-baseline"),
            is_kept,
            "{release} {accept}"
        );
        let summary = fs::read_to_string(scratch.path("summary")).unwrap();
        assert_eq!(
            summary.contains("from your own machine"),
            result == "bad",
            "{summary}"
        );
    }
}
