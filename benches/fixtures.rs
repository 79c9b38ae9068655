//! A test with one turn in each language, beside the same test on a shell stub.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use fake_omp::FakeOmp;
use tempfile::TempDir;

use crate::support::{OMPKIT, medians, ratio, succeed};

const GOAL: f64 = 2.5;

/// How many tests each of these programs has for the fake, and how many for the stub.
const TESTS: f64 = 500.0;

const STUB: &str = "#!/bin/sh\ncat >/dev/null; echo Done.\n";

const PYTEST: &str = r#"
import subprocess, pytest
def turn(omp): assert subprocess.run([omp, "-p"], input=b"Hi", capture_output=True).stdout == b"Done.\n"
@pytest.mark.parametrize("_", range(500))
def test_fake(fake_omp, _): turn(fake_omp("Done.").path)
@pytest.mark.parametrize("_", range(500))
def test_stub(_): turn("./stub")
"#;

const NODE: &str = r#"
const { execFileSync } = require("node:child_process"), { test } = require("node:test");
const turn = (omp) => require("node:assert").equal(execFileSync(omp, ["-p"], { input: "Hi" }), "Done.\n");
const fake = require("ompkit").withFakeOmp({ replies: ["Done."] }, (omp) => turn(omp.path));
for (let n = 0; n < 500; n++) test(`${n}`, process.argv[2] === "fake" ? fake : () => turn("./stub"));
"#;

const GO: &str = r#"package turns
import ("ompkit"; "os/exec"; "strings"; "testing")
func turn(t *testing.T, omp string) {
	command := exec.Command(omp, "-p")
	command.Stdin = strings.NewReader("Hi")
	if answer, _ := command.Output(); string(answer) != "Done.\n" { t.Fatal(answer) }
}
func Test_fake(t *testing.T) { turn(t, ompkit.Start(t, ompkit.Options{Replies: []any{"Done."}}).Path) }
func Test_stub(t *testing.T) { turn(t, "./stub") }
"#;

pub(crate) fn rust() -> Result<()> {
    let folder = with_stub()?;
    let with_fixture = || {
        succeed(
            FakeOmp::builder()
                .reply("Done.")
                .start()
                .command()
                .args(["-p", "Hi"]),
        )
    };
    let on_stub = || succeed(Command::new(folder.path().join("stub")).args(["-p", "Hi"]));
    let [fake, stub] = medians(301, [&with_fixture, &on_stub])?;
    report("Rust", fake, stub);
    Ok(())
}

pub(crate) fn pytest() -> Result<()> {
    let folder = with_stub()?;
    fs::write(folder.path().join("test_turns.py"), PYTEST)?;
    let compared = compare("pytest", folder.path(), |side| {
        let mut pytest = Command::new("pytest");
        pytest.args(["-q", &format!("test_turns.py::test_{side}")]);
        pytest
    });
    compared.context("it needs pytest on PATH, with ompkit's wheel")
}

pub(crate) fn node() -> Result<()> {
    let folder = with_stub()?;
    fs::write(folder.path().join("turns.cjs"), NODE)?;
    let compared = compare("Node", folder.path(), |side| {
        let mut node = Command::new("node");
        node.args(["turns.cjs", side]);
        node
    });
    compared.context("it needs node on PATH, and ompkit's packages in NODE_PATH")
}

pub(crate) fn go() -> Result<()> {
    let folder = with_stub()?;
    let module = concat!(env!("CARGO_MANIFEST_DIR"), "/fake-omp/go");
    let manifest =
        format!("module turns\ngo 1.21\nrequire ompkit v0.0.0\nreplace ompkit => {module:?}\n");
    fs::write(folder.path().join("go.mod"), manifest)?;
    fs::write(folder.path().join("turns_test.go"), GO)?;
    succeed(Command::new("go").args(["test", "-c"]).current_dir(&folder))
        .context("it needs go on PATH")?;
    let rest = env::var_os("PATH").unwrap_or_default();
    let ours = Path::new(OMPKIT).parent().map(Path::to_owned);
    let search_path = env::join_paths(ours.into_iter().chain(env::split_paths(&rest)))?;
    compare("Go", folder.path(), |side| {
        let mut tests = Command::new(folder.path().join("turns.test"));
        tests
            .args(["-test.count=500", "-test.run", side])
            .env("PATH", &search_path);
        tests
    })
}

fn with_stub() -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    let stub = folder.path().join("stub");
    fs::write(&stub, STUB)?;
    fs::set_permissions(&stub, fs::Permissions::from_mode(0o755))?;
    Ok(folder)
}

/// `tests` gives the command that runs those of one side, `fake` or `stub`.
fn compare(language: &str, folder: &Path, tests: impl Fn(&str) -> Command) -> Result<()> {
    let run = |side: &str| succeed(tests(side).current_dir(folder));
    let [fake, stub] = medians(3, [&|| run("fake"), &|| run("stub")])?;
    report(language, fake / TESTS, stub / TESTS);
    Ok(())
}

fn report(language: &str, fake_ms: f64, stub_ms: f64) {
    let what = format!("A {language} test with one turn, beside one on a shell stub");
    ratio(&what, fake_ms, stub_ms, GOAL);
}
