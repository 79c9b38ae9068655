//! `ompkit show` over long streams, beside parsing every line of them.

use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::support::{Cost, MIB, Meter, OMPKIT, figure};

const STREAM_BYTES: usize = 100_000_000;
const PAGE_FRAMES: usize = 100_000;
const TARGET_SECONDS: f64 = 2.0;

/// A real run of two short turns, one of which calls a tool.
const TOOL_LOOP: &str = include_str!("../tests/recordings/18.2.3/tool-loop/stdout.jsonl");

/// That run, with each text delta so many times.
fn with_deltas(times: usize) -> String {
    let repeated = |line: &str| {
        let is_delta = line.contains(r#""type":"text_delta""#);
        line.repeat(if is_delta { times } else { 1 })
    };
    TOOL_LOOP.split_inclusive('\n').map(repeated).collect()
}

pub(crate) fn run() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let stream = dir.path().join("stream.jsonl");
    let (short, bytes_a_repeat) = (with_deltas(150), with_deltas(2).len() - TOOL_LOOP.len());
    let long = |bytes: usize| with_deltas(bytes / bytes_a_repeat);
    let mut peak = 0;
    for (shape, text) in [
        ("short turns", short.repeat(STREAM_BYTES / short.len())),
        ("one turn", long(STREAM_BYTES)),
    ] {
        std::fs::write(&stream, &text)?;
        let (cost, began) = (show(&stream, &[])?, Instant::now());
        for line in text.lines() {
            std::hint::black_box(serde_json::from_str::<serde_json::Value>(line)?);
        }
        let (ours, parsed) = (cost.wall.as_secs_f64(), began.elapsed().as_secs_f64());
        peak = cost.peak_bytes;
        figure(
            &format!("`show`, 100 MB, {shape}, beside parsing each line"),
            &format!(
                "{:.2} times ({ours:.2} s, {parsed:.2} s), in {:.1} MiB",
                ours / parsed,
                peak as f64 / MIB
            ),
            "under 2 s",
            ours < TARGET_SECONDS,
        );
    }
    std::fs::write(&stream, long(STREAM_BYTES / 4))?;
    let growth = peak as f64 / show(&stream, &[])?.peak_bytes as f64;
    figure(
        "`show`'s memory for four times the deltas",
        &format!("{growth:.2} times"),
        "within 1.2 times",
        growth <= 1.2,
    );

    std::fs::write(
        &stream,
        TOOL_LOOP.repeat(PAGE_FRAMES / TOOL_LOOP.lines().count()),
    )?;
    let page = dir.path().join("page.html");
    let cost = show(&stream, &["--html".as_ref(), &page])?;
    let measured = format!(
        "{:.1} s, in {:.0} MiB",
        cost.wall.as_secs_f64(),
        cost.peak_bytes as f64 / MIB
    );
    crate::support::row(["`show --html`, writing 100,000 frames", &measured, "", ""]);
    Ok(())
}

fn show(stream: &Path, more: &[&Path]) -> Result<Cost> {
    let meter = Meter::new()?;
    let mut command = meter.command(OMPKIT)?;
    let output = command
        .arg("show")
        .arg(stream)
        .args(more)
        .stderr(Stdio::inherit())
        .output()?;
    let has_answer = String::from_utf8_lossy(&output.stdout).contains("The command printed hi.");
    ensure!(
        output.status.success() && has_answer == more.is_empty(),
        "`show` failed"
    );
    meter.cost()
}
