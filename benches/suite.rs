//! What a user's suite pays: a test with a fixture, and calls that are replayed.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use fake_omp::FakeOmp;

use crate::support::{FAKE_OMP, MIB, Meter, OMPKIT, figure, quantile};

const STUB: &str = "#!/bin/sh\ncat >/dev/null; echo Done.\n";

const PYTEST: &str = r#"
import subprocess, pytest
def turn(omp): assert subprocess.run([omp, "-p"], input=b"Hi", capture_output=True).stdout == b"Done.\n"
@pytest.mark.parametrize("_", range(500))
def test_fake(fake_omp, _): turn(fake_omp("Done.").path)
@pytest.mark.parametrize("_", range(500))
def test_stub(_): turn("./stub")
"#;

pub(crate) fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::write(folder.join("stub"), STUB)?;
    fs::set_permissions(folder.join("stub"), fs::Permissions::from_mode(0o755))?;
    beside_cat(folder)?;
    rust_test(folder)?;
    prompts()?;
    large_folder(folder)?;
    replayed_suite(folder)?;
    pytest(folder)
}

fn ratio(what: &str, ours: f64, theirs: f64, goal: f64) {
    let measured = format!("{:.2} times ({ours:.2} ms, {theirs:.2} ms)", ours / theirs);
    figure(
        what,
        &measured,
        &format!("at most {goal} times"),
        ours / theirs <= goal,
    );
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.stdin(Stdio::null()).output()?;
    ensure!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

/// The median milliseconds of each, taking turns.
fn medians<const N: usize>(rounds: usize, work: [&dyn Fn() -> Result<()>; N]) -> Result<[f64; N]> {
    let mut samples = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        for (work, samples) in work.iter().zip(&mut samples) {
            let started = Instant::now();
            work()?;
            samples.push(started.elapsed().as_secs_f64() * 1e3);
        }
    }
    Ok(samples.map(|it| quantile(&it, 0.5)))
}

fn beside_cat(folder: &Path) -> Result<()> {
    let fake = || {
        let mut fake = Command::new(FAKE_OMP);
        fake.args(["-p", "--mode=json", "Hi"])
            .env("FAKE_OMP_HOME", folder.join("home"));
        succeed(fake.current_dir(folder))
    };
    let [fake, cat] = medians(501, [&fake, &|| succeed(&mut Command::new("cat"))])?;
    ratio("One fake turn, beside starting `cat`", fake, cat, 1.5);
    Ok(())
}

fn rust_test(folder: &Path) -> Result<()> {
    let with_fixture = || {
        succeed(
            FakeOmp::builder()
                .reply("Done.")
                .start()
                .command()
                .args(["-p", "Hi"]),
        )
    };
    let with_stub = || succeed(Command::new(folder.join("stub")).args(["-p", "Hi"]));
    let [fake, stub] = medians(301, [&with_fixture, &with_stub])?;
    ratio(
        "A Rust test with one turn, beside one on a shell stub",
        fake,
        stub,
        2.5,
    );
    Ok(())
}

fn pytest(folder: &Path) -> Result<()> {
    fs::write(folder.join("test_turns.py"), PYTEST)?;
    let run = |test: &str| {
        let mut pytest = Command::new("pytest");
        pytest.args(["-q", &format!("test_turns.py::{test}")]);
        succeed(pytest.current_dir(folder)).context("it needs pytest on PATH, with ompkit's wheel")
    };
    let [fake, stub] = medians(3, [&|| run("test_fake"), &|| run("test_stub")])?;
    ratio(
        "A pytest test with one turn, beside one on a shell stub",
        fake / 500.0,
        stub / 500.0,
        2.5,
    );
    Ok(())
}

fn prompts() -> Result<()> {
    let long = fake_omp::Reply::text("word ".repeat(10_000)).forever();
    let omp = FakeOmp::builder().reply(long).start();
    for _ in 0..500 {
        succeed(omp.command().args(["-p", "--mode=json", "Hi"]))?;
    }
    let request = tempfile::NamedTempFile::new()?;
    serde_json::to_writer(
        &request,
        &serde_json::json!({"on": [omp.path(), "prompts"]}),
    )?;
    let meter = Meter::new()?;
    let output = meter
        .command(FAKE_OMP)?
        .arg("--fixture")
        .stdin(request.reopen()?)
        .output()?;
    ensure!(serde_json::from_slice::<Vec<String>>(&output.stdout)?.len() == 500);
    let peak = meter.cost()?.peak_bytes as f64 / MIB;
    let what = "A fixture's `prompts` after 500 calls of 50 kB, peak memory";
    figure(
        what,
        &format!("{peak:.1} MiB"),
        "at most 16 MiB",
        peak <= 16.0,
    );
    Ok(())
}

fn ompkit_run(folder: &Path, options: &[&str], script: &str) -> Result<()> {
    let mut ompkit = Command::new(OMPKIT);
    ompkit
        .arg("run")
        .args(options)
        .args(["--", "sh", "-ec", script]);
    succeed(ompkit.current_dir(folder))
}

fn large_folder(folder: &Path) -> Result<()> {
    let call = |count: &str| {
        let script =
            format!("for n in $(seq {count}); do echo \"Topic $n\" | omp -p --mode=json; done");
        ompkit_run(folder, &["--record", count], &script)?;
        let stand_in = format!("omp-{count}");
        succeed(
            Command::new(OMPKIT)
                .args(["run", "--replay", count, "--stand-in", &stand_in])
                .current_dir(folder),
        )?;
        fs::write(folder.join("prompt"), "Topic 50\n")?;
        anyhow::Ok(move || {
            let mut omp = Command::new(folder.join(&stand_in).join("omp"));
            omp.args(["-p", "--mode=json"])
                .stdin(fs::File::open(folder.join("prompt"))?);
            ensure!(omp.output()?.status.success());
            Ok(())
        })
    };
    let [large, small] = medians(201, [&call("1000")?, &call("100")?])?;
    ratio(
        "One replayed call from a folder of 1,000, beside one of 100",
        large,
        small,
        1.2,
    );
    Ok(())
}

fn replayed_suite(folder: &Path) -> Result<()> {
    let script = "for n in $(seq 20); do echo \"Topic $n\" | omp -p --mode=json; done";
    let release = ["--omp-version", "18.2.3"];
    let real = || ompkit_run(folder, &release, script);
    let replayed = || {
        ompkit_run(
            folder,
            &[&release[..], &["--replay", "calls"]].concat(),
            script,
        )
    };
    replayed()?;
    let [real, replayed] = medians(3, [&real, &replayed])?;
    figure(
        "A suite of 20 calls replayed, beside the same on real omp",
        &format!(
            "{:.0} times faster ({replayed:.0} ms, {real:.0} ms)",
            real / replayed
        ),
        "50 times faster",
        real / replayed >= 50.0,
    );
    Ok(())
}
