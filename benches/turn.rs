//! One turn of the fake, spawn to exit, beside the same turn of real omp on the scripted model.

use anyhow::{Result, ensure};
use ompkit_harness::process::Exit;
use ompkit_harness::sandbox::Sandbox;
use ompkit_harness::target::Target;

use crate::real_omp::{self, LIMIT};
use crate::support::{FAKE_OMP, MIB, Meter, figure, quantile};

const SCENARIO: &str = r#"reply = [{ text = "Hello there.", repeat = true }]"#;

pub(crate) fn run() -> Result<()> {
    real_omp::block_on(async {
        let (real_ms, _) = turns(&real_omp::real().await?, 5).await?;
        let (fake_ms, peak) = turns(&real_omp::target(FAKE_OMP).await?, 201).await?;
        let ratio = real_ms / fake_ms;
        figure(
            "One fake turn, beside real omp",
            &format!("{ratio:.0} times faster ({fake_ms:.1} ms, {real_ms:.0} ms)"),
            "500 times faster",
            ratio >= 500.0,
        );
        figure(
            "One fake turn, peak memory",
            &format!("{peak:.1} MiB"),
            "at most 10 MiB",
            peak <= 10.0,
        );
        Ok(())
    })
}

/// The median time in milliseconds, and the highest peak in MiB.
async fn turns(target: &Target, rounds: usize) -> Result<(f64, f64)> {
    let sandbox = Sandbox::new(target, SCENARIO, LIMIT).await?;
    let meter = Meter::new()?;
    let (mut times, mut peak) = (Vec::new(), 0);
    for _ in 0..rounds {
        let mut command = real_omp::metered(&sandbox, &meter)?;
        command.args(["-p", "--mode=json", "--auto-approve"]);
        let mut omp = sandbox.spawn(command)?;
        omp.send("Say hello.");
        let output = omp.finish().await;
        let answered = String::from_utf8_lossy(&output.stdout).contains("Hello there.");
        ensure!(
            output.exit == Ok(Exit::Code(0)) && answered,
            "{} did not answer: {}",
            target.label(),
            output.stderr
        );
        let cost = meter.cost()?;
        times.push(cost.wall.as_secs_f64() * 1000.0);
        peak = peak.max(cost.peak_bytes);
    }
    Ok((quantile(&times, 0.5), peak as f64 / MIB))
}
