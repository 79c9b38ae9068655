//! What a user's suite pays: for a turn of the fake, and for calls that are replayed.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use fake_omp::FakeOmp;

use crate::support::{FAKE_OMP, MIB, Meter, OMPKIT, figure, medians, ratio, succeed};

pub(crate) fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    beside_cat(folder)?;
    prompts()?;
    large_folder(folder)?;
    replayed_suite(folder)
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
