use rstest::rstest;

use super::Treatment::{Happens, Runs, Staged};
use super::*;

fn tool(table: &str) -> Tool {
    toml::from_str(&table.replace("; ", "\n")).unwrap()
}

#[rstest]
#[case("name = 'bash'; run = true; result = 'x'", Runs)]
#[case("name = 'todo'; takes_ms = 0", Staged)]
#[case("name = 'mine'; result = 'x'", Staged)]
#[case("name = 'write'; args.path = 'own/a'; exit_code = 0", Staged)]
#[case("name = 'mine'", Happens)]
#[case("name = 'task'", Happens)]
#[case("name = 'hub'; args.op = 'send'", Happens)]
#[case("name = 'hub'; args.op = 'start'", Staged)]
#[case("name = 'write'; args.path = 'xd://mine'", Happens)]
#[case("name = 'write'; args.path = 'DB://row'", Happens)]
#[case("name = 'read'; args.path = '/etc/hosts:1-5'", Happens)]
#[case("name = 'read'; args.path = 'skill://mine'", Happens)]
#[case("name = 'read'; args.path = 'https://example.com'", Staged)]
#[case("name = 'read'; args.path = 'www.example.com'", Staged)]
#[case("name = 'grep'; args.path = 'src;ssh://host/a'", Staged)]
#[case("name = 'write'; args.path = 'own/a'", Happens)]
#[case("name = 'write'; args.path = 'a'", Staged)]
#[case("name = 'write'; args.path = 'own/../a'", Staged)]
#[case("name = 'write'; args.path = 'own/a.zip:b'", Staged)]
#[case("name = 'write'; args.path = 'conflict://1'", Staged)]
#[case("name = 'edit'", Staged)]
#[case(
    "name = 'edit'; args = { path = 'own/a', edits = [{ rename = 'b' }] }",
    Staged
)]
#[case(
    r#"name = 'edit'; args.input = "[own/a#1A2B]\nPUT 1.=1:\n+x""#,
    Happens
)]
#[case(r#"name = 'edit'; args.input = "[own/a#1A2B]\r\nMV b""#, Staged)]
#[case(
    r#"name = 'edit'; args.input = "*** Update File: own/a\n*** Move to: own/b""#,
    Happens
)]
#[case(
    r#"name = 'edit'; args.input = "*** Update File: own/a\n*** Delete File: b""#,
    Staged
)]
#[case("name = 'bash'", Staged)]
#[case("name = 'eval'", Staged)]
#[case("name = 'ast_edit'; args.paths = ['own/a']", Staged)]
fn the_first_row_that_fits_decides(#[case] table: &str, #[case] treatment: Treatment) {
    let (scripted, cwd) = (tool(table), tempfile::tempdir().unwrap());
    let attempt = Attempt {
        tool: &scripted.name,
        args: &scripted.args,
        is_omps: is_tool_of_omp(&scripted.name),
        is_known_release: true,
        cwd: cwd.path(),
        host_schemes: &["db".into()],
        workspaces: &Workspaces::only(&cwd.path().join("own")),
    };
    assert_eq!(attempt.treatment(&scripted), treatment);
}

#[rstest]
#[case("name = 'Bash'", [true, true])]
#[case("name = 'apply_patch'", [true, true])]
#[case("name = 'write'; args.path = 'xd://ast_edit'", [true, true])]
#[case("name = 'read'; raw_args = '{\"path\": \"https:'", [true, true])]
#[case("name = 'todo'; writes.a = ''", [true, true])]
#[case("name = 'bash'; run = true", [false, false])]
#[case("name = 'read'; args.path = 'a'", [false, false])]
#[case("name = 'mine'", [false, true])]
#[case("name = 'read'; args.path = 'new://a'", [false, true])]
fn staging_is_needed_on_a_known_and_on_a_later_release(
    #[case] table: &str,
    #[case] needed: [bool; 2],
) {
    let scripted = tool(table);
    assert_eq!([true, false].map(|it| needs_staging(&scripted, it)), needed);
}

#[cfg(unix)]
#[rstest]
fn the_harmless_command_gives_any_text_back(
    #[values("", "-n", "%s \\n '$(exit 9)' `x` \"a\"\0\t7 skill://b\r\n結論\n")] output: &str,
    #[values(0, 3)] exit_code: u8,
) {
    let command = harmless_command(output, exit_code, 1);
    let mut shell = std::process::Command::new("/bin/sh");
    let ran = shell.args(["-c", &command]).output().unwrap();
    assert_eq!(ran.stdout, output.as_bytes());
    assert_eq!(ran.status.code(), Some(exit_code.into()));
}
