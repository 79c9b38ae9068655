//! `include` and templates in magi's config files.

use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;

use super::{ids, listed, ompkit};
use crate::support::Scratch;

fn agent(id: &str) -> String {
    format!("[[agents]]\nid = \"{id}\"\nkind = 'omp'\n")
}

fn with_files(magi: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(
        "user/magi/config.toml",
        format!("vars.who = 'kim'\n{}", agent("user")),
    );
    scratch.write(
        "work/conf/a.toml",
        format!("include = ['b.toml']\n{}", agent("a")),
    );
    scratch.write("work/conf/b.toml", agent("b"));
    scratch.write(
        "work/conf/saved.toml",
        format!("\u{feff}{}", agent("s").replace('\n', "\r\n")),
    );
    scratch.write(
        "work/conf/gate.toml",
        "verify.gate = ['{{ vars.undefined }}']",
    );
    scratch.write(
        "work/conf/wrong.toml",
        "\n[[agents]]\nid = 'w'\nkind = 'opm'",
    );
    scratch.write("work/magi.toml", magi);
    scratch
}

#[rstest]
#[case::at_the_top("include = ['conf/b.toml']", &["b"])]
#[case::in_its_table("[teravars]\ninclude = ['conf/b.toml']", &["b"])]
#[case::nested_and_added_up(&format!("teravars.include = ['conf/a.toml']\n{}", agent("own")), &["b", "a", "own"])]
#[case::roster_in_another_layer("include = ['conf/gate.toml']", &["user"])]
#[case::as_notepad_saves("include = ['conf/saved.toml']", &["s"])]
#[case::templated_name("include = ['conf/{{ env.WHICH }}.toml']", &["b"])]
#[case::templated_value(&agent("{{ repo_name }}-{{ env.WHICH }}"), &["work-b"])]
#[case::variable_of_a_lower_layer(&agent("{{ vars.who | default(value='x') }}"), &["kim"])]
#[case::condition(&format!("{{% if env.WHICH == 'b' %}}\n{}{{% else %}}\n{}{{% endif %}}", agent("yes"), agent("no")), &["yes"])]
fn the_roster_is_the_one_that_magi_reads(#[case] magi: &str, #[case] expected: &[&str]) {
    let scratch = with_files(magi);
    assert_eq!(ids(&listed(ompkit(&scratch).env("WHICH", "b"))), expected);
    (ompkit(&scratch).env("WHICH", "b"))
        .args(["ask", "--agent", expected[0], "Hi."])
        .assert()
        .success();
}

#[rstest]
#[case::in_the_included_file(
    "include = ['conf/wrong.toml']",
    "wrong.toml, line 4: unknown variant"
)]
#[case::absent(
    "\ninclude = ['gone.toml']",
    "magi.toml, line 2: cannot read the include"
)]
#[case::both_forms("include = ['a']\nteravars.include = ['b']", "line 2: both `include`")]
#[case::an_id_twice(&format!("include = ['conf/b.toml']\n{}", agent("b")), "line 2: agent `b` is listed twice")]
#[case::undefined(&(agent("a") + "env = { KEY = 'not-for-show', B = '{{ vars.nope }}' }"), "nope")]
#[case::not_toml_once_filled(&(agent("a") + "env = { KEY = 'not-for-show', B = {{ vars.who }} }"), "line 4")]
fn a_roster_that_cannot_be_read_is_not_replaced_by_another(#[case] magi: &str, #[case] says: &str) {
    let scratch = with_files(magi);
    let run = ompkit(&scratch).arg("agents").assert();
    run.code(2)
        .stderr(contains(says).and(contains("not-for-show").not()));
}

#[rstest]
#[case::in_a_comment(b"# \x8c\x8b", 0)]
#[case::in_a_value(b"model = '\x8c\x8b'", 2)]
fn shift_jis_is_refused_where_it_matters(#[case] line: &[u8], #[case] code: i32) {
    let scratch = Scratch::new();
    scratch.write("work/magi.toml", [agent("a").as_bytes(), line].concat());
    ompkit(&scratch).arg("agents").assert().code(code);
}
