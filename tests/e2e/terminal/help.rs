//! `--help` and completions.

use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;

use crate::support::{OMPKIT, Scratch};

#[test]
fn every_command_has_an_example() {
    let scratch = Scratch::new();
    let mut commands = vec![Vec::<String>::new()];
    let mut seen = 0;
    while let Some(words) = commands.pop() {
        let done = scratch.run(OMPKIT).args(&words).arg("--help").assert();
        let help = String::from_utf8(done.success().get_output().stdout.clone()).unwrap();
        assert!(help.contains("Example"), "{words:?} has none:\n{help}");
        let listed = help.lines().skip_while(|line| *line != "Commands:");
        let names = (listed.take_while(|line| !line.is_empty()))
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
            .filter(|name| !["", "help"].contains(name));
        commands.extend(names.map(|name| [&words[..], &[name.to_owned()]].concat()));
        seen += 1;
    }
    assert!(seen > 20, "only {seen} commands were found");
}

#[rstest]
fn completions_know_the_commands(#[values("bash", "zsh", "fish")] shell: &str) {
    let scratch = Scratch::new();
    let done = scratch.run(OMPKIT).args(["completions", shell]).assert();
    (done.success()).stdout(contains("follow-up").and(contains("save-baseline")));
}
