//! `--help` and completions.

use std::collections::BTreeMap;

use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;

use crate::support::{OMPKIT, Scratch};

#[test]
fn every_page_has_an_example_and_is_as_in_the_snapshot() {
    let scratch = Scratch::new();
    let mut commands = vec![Vec::<String>::new()];
    let mut pages = BTreeMap::new();
    while let Some(words) = commands.pop() {
        let done = scratch.run(OMPKIT).args(&words).arg("--help").assert();
        let help = String::from_utf8(done.success().get_output().stdout.clone()).unwrap();
        assert!(help.contains("Example"), "{words:?} has none:\n{help}");
        // The first page has a heading for each job.
        let lists = help.split("\n\n").filter(|section| {
            section.starts_with("Commands:") || words.is_empty() && !section.contains("  -")
        });
        let names = (lists.flat_map(str::lines))
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
            .filter(|name| !["", "help", "ompkit"].contains(name));
        commands.extend(names.map(|name| [&words[..], &[name.to_owned()]].concat()));
        pages.insert([&["ompkit".into()], &words[..]].concat().join(" "), help);
    }
    let headed = pages
        .iter()
        .map(|(command, help)| format!("$ {command} --help\n{help}"));
    insta::assert_snapshot!("pages", headed.collect::<Vec<_>>().join("\n"));
}

#[rstest]
fn completions_know_the_commands(#[values("bash", "zsh", "fish")] shell: &str) {
    let scratch = Scratch::new();
    let done = scratch.run(OMPKIT).args(["completions", shell]).assert();
    done.success()
        .stdout(contains("follow-up").and(contains("save-baseline")));
}
