//! Nothing of the user's reaches a test, and no test reaches what is the user's.

use std::fs;
use std::io::{self, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Instant;

use ompkit_harness::host::process::{Process, Signal};
use ompkit_harness::host::sandbox::can_confine;
use ompkit_protocol::process::is_running;
use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;

use super::real::{REAL, installed};
use super::{command, line, names, run};
use crate::support::{DEADLINE, OMPKIT, Scratch};

fn executable(scratch: &Scratch, name: &str, script: &str) {
    let path = scratch.write(name, format!("#!/bin/sh\n{script}"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// The line for one variable in what real omp gets.
fn seen_by_omp(name: &str) -> String {
    format!("omp shell 'echo \"${{{name}-unset}}\"'")
}

#[rstest]
#[case::a_password("PGPASSWORD", "", "unset")]
#[case::a_path("KUBECONFIG", "", "unset")]
#[case::any_other("EDITOR", "", "unset")]
#[case::harmless("LC_TIME", "", "users")]
#[case::kept("DATABASE_URL", "OMPKIT_KEEP_ENV=a,DATABASE_URL", "users")]
#[case::set_by_the_test("PGPASSWORD", "PGPASSWORD=tests", "tests")]
#[case::a_key_set_by_the_test("GROQ_API_KEY", "GROQ_API_KEY=tests", "unset")]
#[case::the_daemon("OMP_DAEMON_TCP", "OMP_DAEMON_TCP=tests", "unset")]
#[case::the_keychain("OMP_AUTH_ENCRYPT", "", "0")]
fn a_variable_reaches_omp_only_if_it_is_harmless_or_the_tests(
    #[case] name: &str,
    #[case] set: &str,
    #[case] seen: &str,
) {
    let scratch = installed("");
    let mut run = run(&scratch, REAL, &format!("{set} {}", seen_by_omp(name)));
    let done = run.env(name, "users").assert();
    done.success().stdout(format!("{seen}\n"));
}

#[test]
fn omps_own_variables_are_named_when_dropped_and_no_value_is_saved() {
    let scratch = installed("");
    let script = "omp --version; grep -rl hunter2 $OMPKIT_RUN/*.json $OMPKIT_RUN/ledger; true";
    let mut run = run(&scratch, REAL, script);
    run.envs(["PI_NO_TITLE", "OMP_PROFILE", "PGPASSWORD"].map(|name| (name, "hunter2")));
    let done = run.assert().success().stdout("omp/3.0.0\n");
    done.stderr(contains("no test set them: OMP_PROFILE, PI_NO_TITLE;"));
}

#[rstest]
#[case::inherited("", false)]
#[case::set_by_the_test("OMP_PROFILE=tests", true)]
fn the_fake_follows_only_the_tests_variables(#[case] set: &str, #[case] is_followed: bool) {
    let scratch = Scratch::new();
    let script = format!("{set} omp -p Hi </dev/null >&2; ls $FAKE_OMP_HOME");
    let done = run(&scratch, &[], &script)
        .env("OMP_PROFILE", "users")
        .assert();
    let listing = String::from_utf8_lossy(&done.success().get_output().stdout).into_owned();
    assert_eq!(listing.contains("profiles"), is_followed, "{listing}");
}

#[rstest]
#[case::a_proxy(
    "PI_PROXY_ANTHROPIC=http://127.0.0.1:9",
    "[ $PI_PROXY_ANTHROPIC = $HTTP_PROXY ]"
)]
#[case::in_omps_other_spelling(
    "\u{feff}export OMP_PROXY_X = a\r\n",
    "[ $PI_PROXY_X = $HTTP_PROXY ]"
)]
#[case::a_key("# mine\n\nGROQ_API_KEY: \"a=b\"", r#"[ "$GROQ_API_KEY" = " " ]"#)]
#[case::an_address(
    "OPENAI_BASE_URL=http://127.0.0.1:9",
    r#"[ "$OPENAI_BASE_URL" = " " ]"#
)]
#[case::the_projects_own("MY_SETTING=1", "[ -z ${MY_SETTING+set} ]")]
fn a_dotenv_file_leads_to_no_provider(
    #[case] text: &str,
    #[case] test: &str,
    #[values(".env", ".env.local")] file: &str,
) {
    let scratch = installed("");
    scratch.write(&format!("work/{file}"), text);
    (run(&scratch, REAL, &format!("omp shell '{test}'")).assert()).success();
}

#[test]
fn a_dotenv_file_that_moves_the_sessions_is_refused() {
    let scratch = installed("");
    scratch.write("work/.env", "PI_CODING_AGENT_SESSION_DIR=/elsewhere");
    let done = run(&scratch, REAL, "omp shell 'echo started'").assert();
    (done.code(2).stdout("")).stderr(contains("sets PI_CODING_AGENT_SESSION_DIR"));
}

/// Says on stderr, past the test harness, that a test could not run on this kernel.
fn or_say_so(is_able: bool) -> bool {
    if !is_able {
        let _ = writeln!(
            io::stderr(),
            "NOT CHECKED: this kernel has no Landlock for that"
        );
    }
    is_able
}

#[rstest]
#[case("", "refused\n")]
#[case("OMPKIT_ALLOW_HOSTS=127.0.0.1", "connected\n")]
fn the_kernel_refuses_a_connection_past_the_proxy(
    #[case] set: &str,
    #[case] outcome: &'static str,
) {
    let (scratch, server) = (installed(""), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = server.local_addr().unwrap().port();
    let connect = format!("(exec 3<>/dev/tcp/127.0.0.1/{port}) && echo connected || echo refused");
    if or_say_so(can_confine().1) {
        let done = run(&scratch, REAL, &format!("{set} omp shell '{connect}'")).assert();
        done.success().stdout(outcome);
    }
}

#[rstest]
#[case("", r#"{"name":"tools"}"#, true)]
#[case("", "", false)]
#[case("OMPKIT_ALLOW_HOSTS=127.0.0.1", r#"{"name":"tools"}"#, false)]
fn a_client_with_an_mcp_server_is_told_how_to_reach_its_own(
    #[case] set: &str,
    #[case] server: &str,
    #[case] is_told: bool,
) {
    let request = format!(r#"{{"method":"session/new","params":{{"mcpServers":[{server}]}}}}"#);
    let script = format!("echo '{request}' | {set} omp acp --shell cat");
    let done = run(&installed(""), REAL, &script).assert().success();
    let stderr = String::from_utf8_lossy(&done.get_output().stderr);
    assert_eq!(
        stderr.contains("set OMPKIT_ALLOW_HOSTS"),
        is_told,
        "{stderr}"
    );
}

#[rstest]
#[case::omps(".omp/AGENTS.md", false)]
#[case::a_skill(".claude/skills/mine/SKILL.md", false)]
#[case::a_linked_skill(".claude/skills/linked/SKILL.md", false)]
#[case::a_later_agents(".newcomer/skills/mine/SKILL.md", false)]
#[case::at_the_top("AGENTS.md", false)]
#[case::the_projects("notes/.claude/skills/mine/SKILL.md", true)]
#[case::no_agents(".cargo/config.toml", true)]
fn the_users_files_for_agents_cannot_be_read(#[case] file: &str, #[case] is_read: bool) {
    let scratch = installed("");
    scratch.write("home/dotfiles/skill/SKILL.md", "");
    for folder in ["home/notes", "home/.claude/skills"] {
        fs::create_dir_all(scratch.path(folder)).unwrap();
    }
    symlink(
        "../../dotfiles/skill",
        scratch.path("home/.claude/skills/linked"),
    )
    .unwrap();
    scratch.write(&format!("home/{file}"), "content");
    let moves = "mkdir a b; touch a/f; ln a/f b/f";
    let script = format!("cd ~/notes; omp shell '{moves}; cat ../{file} || echo hidden'");
    if or_say_so(can_confine().0) {
        let done = run(&scratch, REAL, &script).assert().success();
        done.stdout(if is_read { "content" } else { "hidden\n" });
    }
}

#[rstest]
#[case::in_the_checkout("", "true", false)]
#[case::in_a_workspace("", "mkdir $TMPDIR/case; cd $TMPDIR/case", true)]
#[case::asked_for("settings.project_mcp = true", "true", true)]
fn the_projects_mcp_servers_start_only_in_a_workspace_or_when_asked(
    #[case] scenario: &str,
    #[case] first: &str,
    #[case] may_start: bool,
) {
    let scratch = installed(scenario);
    let script = format!("{first}; omp -p --shell 'cat ${{PI_CONFIG_FILES-/dev/null}}' </dev/null");
    let mut run = run(&scratch, REAL, &script);
    let done = run.env("FAKE_OMP_SCENARIO", "s").assert().success();
    let off = r#"{"mcp":{"enableProjectConfig":false}}"#;
    done.stdout(if may_start { "" } else { off });
}

#[rstest]
#[case::npm(r#"exec "${npm_config_script_shell:-sh}" -c "$2""#)]
#[case::bun(r#"exec bash -c "$2""#)]
fn our_omp_wins_over_the_projects(#[case] runs_script: &str) {
    let scratch = Scratch::new();
    executable(&scratch, "work/node_modules/.bin/omp", "echo theirs");
    let manager = format!("PATH=$PWD/node_modules/.bin:$PATH; {runs_script}");
    executable(&scratch, "bin/bun", &manager);
    let script = "bun run 'omp -p Hi </dev/null'";
    (run(&scratch, &[], script).assert().success()).stdout("Hello there.\n");
}

#[rstest]
#[case(&["pnpm", "exec", "vitest"], true)]
#[case(&["pnpm", "vitest"], true)]
#[case(&["bunx", "vitest"], true)]
#[case(&["pnpm", "run", "test"], false)]
fn a_command_in_which_ours_cannot_win_is_refused(#[case] words: &[&str], #[case] refused: bool) {
    let scratch = Scratch::new();
    for program in [
        "work/node_modules/.bin/omp",
        "work/node_modules/.bin/vitest",
    ] {
        executable(&scratch, program, "");
    }
    executable(&scratch, &format!("bin/{}", words[0]), "echo ran");
    let done = scratch.run(OMPKIT).args(["run", "--"]).args(words).assert();
    if refused {
        (done.code(2).stdout("")).stderr(contains("Start the test program itself"));
    } else {
        done.success().stdout("ran\n");
    }
}

#[test]
fn a_colon_in_the_temporary_folder_does_not_hide_our_omp() {
    let scratch = Scratch::new();
    let temporary = scratch.write("a:b/kept", "");
    let start = r#"echo '{"start": [{}, {}]}' | $OMPKIT_FAKE --fixture"#;
    let script = format!(
        "omp -p Hi </dev/null; {start} | cut -d, -f1 | tee made | grep -c a:b
        echo \"{{\\\"on\\\": [$(cut -d: -f2 made), \\\"remove\\\"]}}\" | $OMPKIT_FAKE --fixture"
    );
    let mut run = run(&scratch, &[], &script);
    run.env("OMPKIT_FAKE", crate::support::FAKE_OMP);
    let done = run.env("TMPDIR", temporary.parent().unwrap()).assert();
    done.success().stdout("Hello there.\n0\nnull\n");
}

#[rstest]
#[tokio::test]
async fn a_call_ends_when_its_run_is_killed(#[values(&[][..], REAL)] options: &[&str]) {
    let scratch = installed("reply = [{ hold = 'never' }]");
    let script = "FAKE_OMP_SCENARIO=s FAKE_OMP_GATES=. setsid omp -p Hi </dev/null &
        until [ -e never.held ]; do sleep 0.01; done; echo $!; wait";
    let mut run = Process::spawn(command(&scratch, options, script), DEADLINE).unwrap();
    let call = line(&mut run).await.parse().unwrap();
    assert!(is_running(call));
    run.signal(Signal::KILL);
    let started = Instant::now();
    while is_running(call) {
        assert!(started.elapsed() < DEADLINE);
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
}

#[rstest]
#[case::the_checkout(&[], "true", "a.txt", false)]
#[case::a_temporary_folder(&[], "mkdir $TMPDIR/case; cd $TMPDIR/case", "a.txt", true)]
#[case::out_of_one(&[], "mkdir $TMPDIR/case; cd $TMPDIR/case", "../../work/a.txt", false)]
#[case::a_named_one(&["--workspace", "own"], "true", "own/a.txt", true)]
#[case::a_checkout_in_the_temporary_folder(&[], "true", "sub/a.txt", false)]
fn a_write_changes_a_file_only_in_a_workspace(
    #[case] options: &[&str],
    #[case] first: &str,
    #[case] path: &str,
    #[case] is_written: bool,
) {
    let call = format!("{{ name = 'write', args = {{ path = '{path}', content = 'new' }} }}");
    let scratch = installed(&format!("reply = [{{ tool = {call} }}, {{ text = '.' }}]"));
    let script = format!("{first}; omp -p Hi </dev/null >&2; cat {path} || true");
    let mut run = run(&scratch, options, &script);
    if path.starts_with("sub") {
        run.env("TMPDIR", scratch.path(""));
    }
    let done = run.env("FAKE_OMP_SCENARIO", "s").assert().success();
    let remark = contains("was staged and changed nothing");
    if is_written {
        done.stdout("new").stderr(remark.not());
    } else {
        done.stdout("").stderr(remark);
        assert_eq!(names(&scratch.path("work")), ["s"]);
    }
}
