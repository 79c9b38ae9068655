//! One turn of the fake, spawn to exit, beside the same turn of real omp on the scripted model,
//! and what `ompkit run` adds to each.

use std::process::Command;

use anyhow::{Result, ensure};
use ompkit_harness::commands::run::{Options, StandIn};
use ompkit_harness::host::process::Exit;
use ompkit_harness::host::sandbox::Sandbox;
use ompkit_harness::host::target::Target;

use crate::real_omp::{self, LIMIT};
use crate::support::{Cost, FAKE_OMP, MIB, Meter, OMPKIT, figure, quantile};

const SCENARIO: &str = r#"reply = [{ text = "Hello there.", repeat = true }]"#;

pub(crate) fn run() -> Result<()> {
    real_omp::block_on(async {
        let real = turns(&real_omp::real().await?, 15).await?;
        let fake = turns(&real_omp::target(FAKE_OMP).await?, 201).await?;
        let (real_ms, fake_ms, peak) = (real.direct_ms, fake.direct_ms, fake.peak_mib);
        let ratio = real_ms / fake_ms;
        figure(
            "One fake turn, beside real omp",
            &format!("{ratio:.0} times faster ({fake_ms:.1} ms, {real_ms:.0} ms)"),
            "800 times faster",
            ratio >= 800.0,
        );
        figure(
            "One fake turn, peak memory",
            &format!("{peak:.1} MiB"),
            "at most 10 MiB",
            peak <= 10.0,
        );
        let percent = 100.0 * real.added_ms / real_ms;
        figure(
            "`ompkit run`, added to a real turn",
            &format!("{percent:.1}% ({:.0} ms)", real.added_ms),
            "under 5%",
            percent < 5.0,
        );
        figure(
            "`ompkit run`, added to a fake turn",
            &format!("{:.2} ms", fake.added_ms),
            "under 1 ms",
            fake.added_ms < 1.0,
        );
        Ok(())
    })
}

struct Turns {
    /// The median time of a turn that is started directly, in a home that it has used before.
    direct_ms: f64,
    /// The median of what a turn through `ompkit run`'s `omp` takes more than the one before it.
    added_ms: f64,
    peak_mib: f64,
}

async fn turns(target: &Target, rounds: usize) -> Result<Turns> {
    let sandbox = Sandbox::new(target, SCENARIO, LIMIT).await?;
    let options = Options {
        target: (!target.is_fake()).then(|| target.clone()),
        ..Options::default()
    };
    let stand_in = StandIn::temporary(OMPKIT.as_ref(), options)?;
    let meter = Meter::new()?;
    let (mut direct, mut added, mut peak) = (Vec::new(), Vec::new(), 0);
    for _ in 0..rounds {
        // Both get the variables that a call has under `ompkit run`.
        let [plain, through] =
            [sandbox.omp().get_program().into(), stand_in.program()].map(|omp| {
                let metered = meter.command(omp)?;
                let mut command = sandbox.command(metered.get_program());
                command.args(metered.get_args());
                command.envs(stand_in.defaults());
                anyhow::Ok(command)
            });
        let plain = turn(&sandbox, &meter, plain?).await?;
        let through = turn(&sandbox, &meter, through?).await?;
        let [plain_ms, through_ms] = [plain, through].map(|it| it.wall.as_secs_f64() * 1000.0);
        direct.push(plain_ms);
        added.push(through_ms - plain_ms);
        peak = peak.max(plain.peak_bytes);
    }
    Ok(Turns {
        direct_ms: quantile(&direct, 0.5),
        added_ms: quantile(&added, 0.5),
        peak_mib: peak as f64 / MIB,
    })
}

async fn turn(sandbox: &Sandbox, meter: &Meter, mut command: Command) -> Result<Cost> {
    command.args(["-p", "--mode=json", "--auto-approve"]);
    let mut omp = sandbox.spawn(command)?;
    omp.send("Say hello.");
    let output = omp.finish().await;
    let answered = String::from_utf8_lossy(&output.stdout).contains("Hello there.");
    let is_good = output.exit == Ok(Exit::Code(0)) && answered;
    ensure!(is_good, "omp did not answer: {}", output.stderr);
    meter.cost()
}
