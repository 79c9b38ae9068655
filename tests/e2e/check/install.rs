//! `--omp-version`, with a stand-in for npm that installs the fake.

use std::fs;
use std::process::Stdio;

use predicates::str::contains;

use super::{check, written};
use crate::support::{FAKE_OMP, OMPKIT, Scratch};

const VERSION: &str = "--check=print/version";

/// `before` runs once the install has begun. Each install is logged in `$HOME/log`.
fn with_npm(before: &str) -> Scratch {
    let scratch = Scratch::new();
    let body = format!(
        r#"[ "$1" = view ] && exec echo '"18.2.3"'
        for prefix do :; done
        mkdir -p "$prefix/node_modules/.bin"; ln -s '{FAKE_OMP}' "$prefix/node_modules/.bin/omp"
        {{ cat "$prefix/package.json"; echo; }} >>"$HOME/log"
        {before}
        ln -s '{FAKE_OMP}' "$prefix/node_modules/.bin/bun""#
    );
    crate::agent::install(&scratch, "npm", &body);
    scratch
}

fn install(scratch: &Scratch, version: &str) -> assert_cmd::assert::Assert {
    let mut command = check(scratch, &[VERSION, "--omp-version", version]);
    command.env("OMPKIT_CACHE", scratch.path("cache")).assert()
}

#[test]
fn a_release_is_installed_once_whatever_it_is_called() {
    let scratch = with_npm("");
    install(&scratch, "latest")
        .success()
        .stderr(contains("Installing omp 18.2.3"));
    install(&scratch, "18.2.3").success();
    let log = written(&scratch.path("home/log"));
    assert_eq!(log.lines().count(), 1);
    assert!(
        log.contains(r#""@oh-my-pi/pi-coding-agent":"18.2.3""#),
        "{log}"
    );
}

#[test]
fn a_failed_install_is_exit_2_and_is_not_taken_for_a_whole_one() {
    let scratch = with_npm(r#"[ -e "$HOME/mended" ] || { echo 'disk full' >&2; exit 1; }"#);
    install(&scratch, "18.2.3")
        .code(2)
        .stderr(contains("disk full"));
    let left = fs::read_dir(scratch.path("cache/omp")).unwrap();
    assert!(left.map(Result::unwrap).all(|entry| entry.path().is_file()));
    // As a kill would leave it.
    scratch.write("cache/omp/.18.2.3.partial/node_modules/.bin/omp", "half");
    scratch.write("home/mended", "");
    install(&scratch, "18.2.3").success();
}

#[test]
fn two_installs_at_once_run_npm_once() {
    let scratch = with_npm(r#"until [ -e "$HOME/go" ] || [ ! -d "$HOME" ]; do sleep 0.02; done"#);
    let start = |name: &str| {
        let mut command = scratch.command(OMPKIT);
        command
            .args(["check", VERSION, "--omp-version=18.2.3"])
            .stdout(Stdio::null());
        let stderr = fs::File::create(scratch.path(name)).unwrap();
        let child = command.stderr(stderr).spawn().unwrap();
        assert!(written(&scratch.path(name)).contains("Installing"));
        child
    };
    let both = [start("first"), start("second")];
    scratch.write("home/go", "");
    assert_eq!(
        both.map(|mut child| child.wait().unwrap().code()),
        [Some(0); 2]
    );
    assert_eq!(written(&scratch.path("home/log")).lines().count(), 1);
}

#[test]
fn a_missing_npm_is_named() {
    let scratch = Scratch::new();
    let mut command = check(&scratch, &["--omp-version=18.2.3"]);
    command
        .env("PATH", scratch.path("bin"))
        .assert()
        .code(2)
        .stderr(contains("install npm"));
}
