//! `ompkit ask` over long streams, beside buffering and parsing them whole, and beside `wc -l`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::support::{Cost, MIB, Meter, OMPKIT, figure, quantile};

/// The text of all answers together. In 4-byte deltas it makes a stream of 120 MB.
const TEXT_BYTES: usize = 4_320_000;
const STREAM_BYTES: usize = 120_000_000;
const DELTA_REPEATS: usize = 150;
const LONG_LINE_BYTES: usize = 20_000_000;
const ROUNDS: usize = 9;

/// The real stream that gives the shape of every line. Its answer is `Hello there.`.
const PLAIN: &str = include_str!("../tests/recordings/18.2.3/plain/stdout.jsonl");

/// A real run of two short turns, one of which calls a tool.
const TOOL_LOOP: &str = include_str!("../tests/recordings/18.2.3/tool-loop/stdout.jsonl");

const PROSE: &str = "The parser keeps a cursor into the buffer and never copies a token, which is \
    why the \"cold\" path costs so little. 結論：この変更はマージして問題ありません。\n\
    One test still depends on the order of a hash map, and should sort its keys first.\n\n";

pub(crate) fn run() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let stream = dir.path().join("stream.jsonl");
    short_turns(&stream)?;
    // About 8,000 tokens each; and then the hardest shape, where three lines repeat all the text.
    small_deltas(&stream, 128, "128 answers")?;
    small_deltas(&stream, 1, "one answer")?;
    long_lines(&stream)
}

/// Many small messages, which leaves the least to the deltas that are cheapest to read.
fn short_turns(stream: &Path) -> Result<()> {
    let repeated = |line: &str| {
        let is_delta = line.contains(r#""type":"text_delta""#);
        line.repeat(if is_delta { DELTA_REPEATS } else { 1 })
    };
    let run: String = TOOL_LOOP.split_inclusive('\n').map(repeated).collect();
    std::fs::write(stream, run.repeat(STREAM_BYTES.div_ceil(run.len())))?;
    compare(stream, "The command printed hi.", "short tool-loop turns")
}

fn small_deltas(stream: &Path, runs: usize, shape: &str) -> Result<()> {
    let answer = write_stream(stream, TEXT_BYTES / runs, 4)?;
    std::fs::write(stream, std::fs::read(stream)?.repeat(runs))?;
    compare(stream, &answer, shape)
}

fn compare(stream: &Path, answer: &str, shape: &str) -> Result<()> {
    let megabytes = stream.metadata()?.len() / 1_000_000;
    let (mut ours, mut floor, mut peak) = (Vec::new(), Vec::new(), 0);
    // Interleaved, so that a change in the machine's load falls on both.
    for _ in 0..ROUNDS {
        let cost = ask(stream, 1, answer)?;
        ours.push(cost.wall.as_secs_f64());
        peak = peak.max(cost.peak_bytes);
        floor.push(count_lines(stream)?.wall.as_secs_f64());
    }
    let buffered: Result<Vec<f64>> = (0..3).map(|_| buffer_and_parse(stream, answer)).collect();
    let [ours, floor, buffered] =
        [ours, floor, buffered?].map(|times| quantile(&times, 0.5) * 1000.0);
    let what = format!("`ask`, {megabytes} MB, {shape}");
    figure(
        &format!("{what}, beside buffering and parsing each line"),
        &format!(
            "{:.1} times faster ({ours:.0} ms, {buffered:.0} ms)",
            buffered / ours
        ),
        "10 times faster",
        buffered / ours >= 10.0,
    );
    figure(
        &format!("{what}, beside `cat` into `wc -l`"),
        &format!(
            "{:.2} times the floor ({ours:.0} ms, {floor:.0} ms)",
            ours / floor
        ),
        "within 1.5 times",
        ours / floor <= 1.5,
    );
    let [once, tenfold] =
        [peak, ask(stream, 10, answer)?.peak_bytes].map(|bytes| bytes as f64 / MIB);
    figure(
        &format!("{what}, peak memory"),
        &format!("{once:.1} MiB; {tenfold:.1} MiB over ten times as much"),
        "at most 16 MiB for both",
        once.max(tenfold) <= 16.0,
    );
    Ok(())
}

fn long_lines(stream: &Path) -> Result<()> {
    let answer = write_stream(stream, LONG_LINE_BYTES, 4096)?;
    let lines = std::fs::read(stream)?;
    let longest = lines.split(|&byte| byte == b'\n').map(<[u8]>::len).max();
    let longest = longest.context("the stream is empty")? as f64;
    let peak = ask(stream, 2, &answer)?.peak_bytes as f64;
    figure(
        "`ask`, two answers on 20 MB lines, peak memory",
        &format!(
            "{:.2} times the longest line ({:.1} MiB)",
            peak / longest,
            peak / MIB
        ),
        "at most 3 times",
        peak / longest <= 3.0,
    );
    Ok(())
}

/// Writes the recorded run with a long answer in place of its own, and gives that answer.
fn write_stream(path: &Path, answer_bytes: usize, delta_bytes: usize) -> Result<String> {
    let answer = PROSE.repeat(answer_bytes / PROSE.len());
    let quoted = json!(answer).to_string();
    let mut file = BufWriter::new(File::create(path)?);
    let mut unsent = answer.as_str();
    for line in PLAIN.lines() {
        if let Some((head, _)) = line.split_once(r#""delta":"#) {
            while !unsent.is_empty() {
                let (delta, rest) = unsent.split_at(unsent.ceil_char_boundary(delta_bytes));
                writeln!(file, r#"{head}"delta":{}}}}}"#, json!(delta))?;
                unsent = rest;
            }
        } else if line.starts_with(r#"{"type":"message_start""#) {
            // It has only what had arrived by then.
            writeln!(file, "{line}")?;
        } else {
            writeln!(file, "{}", line.replace(r#""Hello there.""#, &quoted))?;
        }
    }
    file.flush()?;
    Ok(answer)
}

/// Runs `ask` on an `omp` that pipes the stream `copies` times, and checks the answer.
fn ask(stream: &Path, copies: usize, answer: &str) -> Result<Cost> {
    let dir = stream.parent().context("the stream is in no folder")?;
    let (omp, printed) = (dir.join("omp"), dir.join("answer"));
    let files = r#" "$STREAM""#.repeat(copies);
    std::fs::write(
        &omp,
        format!("#!/bin/sh\nread -r prompt\nexec cat{files}\n"),
    )?;
    std::fs::set_permissions(&omp, PermissionsExt::from_mode(0o755))?;
    let meter = Meter::new()?;
    let status = (meter.command(OMPKIT)?.args(["ask", "Go on."]))
        .env("PATH", format!("{}:/usr/bin:/bin", dir.display()))
        .env("STREAM", stream)
        .stdout(File::create(&printed)?)
        .stderr(Stdio::null())
        .status()?;
    ensure!(status.success(), "`ask` ended with {status}");
    ensure!(
        std::fs::read(printed)? == answer.as_bytes(),
        "`ask` printed another answer"
    );
    meter.cost()
}

fn count_lines(stream: &Path) -> Result<Cost> {
    let meter = Meter::new()?;
    let mut shell = meter.command("/bin/sh")?;
    let status = shell
        .args(["-c", r#"cat "$0" | wc -l"#])
        .arg(stream)
        .stdout(Stdio::null())
        .status()?;
    ensure!(status.success(), "`wc` ended with {status}");
    meter.cost()
}

/// Stands in for magi 0.219.0, which holds all of stdout and parses each line to a `Value`. It leaves
/// out magi's further copies of the output, so it is the faster of the two. Gives the seconds taken.
fn buffer_and_parse(stream: &Path, answer: &str) -> Result<f64> {
    let started = Instant::now();
    let stdout = Command::new("cat").arg(stream).output()?.stdout;
    let stdout = String::from_utf8_lossy(&stdout);
    let mut last = Value::Null;
    for line in stdout.lines() {
        let event: Value = serde_json::from_str(line)?;
        if event["type"] == "message_end" {
            last = event;
        }
    }
    let seconds = started.elapsed().as_secs_f64();
    ensure!(
        last["message"]["content"][0]["text"] == answer,
        "the buffered parse went wrong"
    );
    Ok(seconds)
}
