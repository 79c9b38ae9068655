//! How long omp takes to start and to exit, in a unit that holds on another machine.

use std::hint::black_box;
use std::time::{Duration, Instant};

use fake_omp::shared::scenario::{Invocation, RunMode};
use tokio::time::timeout;

use crate::alarm::check::{Check, Context};
use crate::client::Outcome;
use crate::client::print::{Turn, until};
use crate::host::sandbox::Sandbox;
use crate::host::stopwatch::Stopwatch;
use crate::suites::case::Launch;

/// The shortest counts. A first start may have to read omp from the disk.
const TURNS: usize = 2;
const YARDSTICKS: usize = 15;

/// How often the wait of an exiting omp for a core is read, which cannot be done afterwards.
const BETWEEN_LOOKS: Duration = Duration::from_millis(25);

pub(super) fn check() -> Check {
    let shows = "how long omp takes to start and to exit, for a note if that grows several times";
    Check::new("process/speed", shows, async |cx: &Context| {
        let sandbox = cx
            .sandbox("reply = [{ text = 'Hello.', repeat = true }]")
            .await?;
        let (mut start, mut exit) = (Duration::MAX, Duration::MAX);
        for _ in 0..TURNS {
            let times = timed_turn(cx, &sandbox).await?;
            (start, exit) = (start.min(times.0), exit.min(times.1));
        }
        let unit = yardstick();
        cx.timing("start", start.div_duration_f64(unit) as u64);
        cx.timing("exit", exit.div_duration_f64(unit) as u64);
        Ok(())
    })
}

/// The time until the run begins, and that from its end to the exit.
async fn timed_turn(cx: &Context, sandbox: &Sandbox) -> Outcome<(Duration, Duration)> {
    let mut stopwatch = Stopwatch::start(&[]);
    let mut omp = Launch::of(&Invocation::default(), RunMode::Print, "").spawn(cx, sandbox)?;
    sandbox.prompt(&mut omp, "Go.");
    until(&mut omp, "agent_start", |it| it["type"] == "agent_start").await?;
    stopwatch.look_at(&omp.members());
    let start = stopwatch.elapsed();

    until(&mut omp, "agent_end", |it| it["type"] == "agent_end").await?;
    let members = omp.members();
    let mut stopwatch = Stopwatch::start(&members);
    while timeout(BETWEEN_LOOKS, omp.wait()).await.is_err() {
        stopwatch.look_at(&members);
    }
    let exit = stopwatch.elapsed();
    Turn::finish(&mut omp).await?.exits(0)?;
    Ok((start, exit))
}

/// The time of a fixed piece of work: about 2 ms, so that it often runs undisturbed. It is the standard
/// library's, which is optimised however this program was built.
fn yardstick() -> Duration {
    let text = "ÀÉÎ".repeat(40_000);
    let times = (0..YARDSTICKS).map(|_| {
        let began = Instant::now();
        black_box(black_box(&text).to_lowercase());
        began.elapsed()
    });
    times.min().unwrap_or_default()
}
