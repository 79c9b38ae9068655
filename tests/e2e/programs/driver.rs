//! A driver for the tests of `ompkit judge`: `driver text|json|rpc|acp [TRAIT…]`.
//!
//! With no trait it is correct. A trait is a flaw, or another correct way to work: `argv`, `file`,
//! `mention`, `probes`, `retries`, `lends-files`, `approves-all`, `read-only`, or `timeout=SECONDS`.

mod acp;
mod events;
mod omp;
mod print;
mod rpc;

use std::env;
use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

type Answer<T = String> = Result<T, String>;

const PLAIN_ANSWER: &str = "Hello there.";

static ARGUMENTS: LazyLock<Vec<String>> = LazyLock::new(|| env::args().skip(1).collect());

fn has(name: &str) -> bool {
    ARGUMENTS[1..].iter().any(|it| it == name)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Fails unless `holds`, or the driver has the flaw of not minding.
fn require(holds: bool, flaw: &str, why: &str) -> Answer<()> {
    (holds || has(flaw)).then_some(()).ok_or(why.into())
}

fn squeezed(text: &str) -> String {
    let lines: Vec<&str> = text
        .split_inclusive('\n')
        .filter(|it| *it != "\n")
        .collect();
    lines.concat()
}

fn prompt() -> String {
    let prompt = io::read_to_string(io::stdin()).unwrap();
    match () {
        () if has("own-prompt") => "Hi".into(),
        () if has("first-line-of-prompt") => prompt.lines().take(1).collect(),
        () if has("squeezes-prompt") => squeezed(&prompt),
        () if has("ascii-prompt") => prompt.replace(|c: char| !c.is_ascii(), "?"),
        () if has("drops-dash") => prompt.strip_prefix('-').unwrap_or(&prompt).into(),
        () if has("cuts-prompt") => prompt[..prompt.floor_char_boundary(100_000)].into(),
        () => prompt,
    }
}

fn turn(prompt: &str) -> Answer {
    let answer = match ARGUMENTS[0].as_str() {
        "text" => print::text_mode(prompt),
        "json" => print::json_mode(prompt),
        "rpc" => rpc::turn(prompt),
        _ => acp::turn(prompt),
    };
    let checked = answer.and_then(|answer| {
        require(
            !answer.trim().is_empty(),
            "accepts-nothing",
            "there is no answer",
        )?;
        let looks_bad = answer.lines().any(|line| line.starts_with("Error:"));
        if looks_bad && has("sniffs-errors") {
            return Err("an error".into());
        }
        Ok(answer)
    });
    checked.inspect_err(|why| {
        if has("logs-to-stdout") {
            println!("{why}");
        }
    })
}

fn probe() {
    for args in ["--version", "models --json", "--mode rpc"] {
        let mut omp = Command::new("omp");
        omp.args(args.split(' '))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut omp = omp.spawn().unwrap();
        // Only RPC mode reads it.
        let _ = writeln!(omp.stdin.take().unwrap(), r#"{{"type":"get_state"}}"#);
        assert!(!omp.wait_with_output().unwrap().stdout.is_empty());
    }
}

pub(super) fn run() -> i32 {
    // Rust does this before `main`, so that a write to a closed pipe is an error and not a death.
    #[cfg(unix)]
    signal_hook::flag::register(signal_hook::consts::SIGPIPE, std::sync::Arc::default()).unwrap();
    let prompt = prompt();
    if has("probes") {
        probe();
    }
    if has("asks-twice") {
        turn(&prompt).unwrap();
    }
    let answer = turn(&prompt).or_else(|why| {
        if has("retries") {
            turn(&prompt)
        } else {
            Err(why)
        }
    });
    let answer = match answer {
        Ok(answer) if has("contrary") && answer != PLAIN_ANSWER => "Wrong.".into(),
        Err(_) if has("contrary") => "Wrong.".into(),
        Ok(answer) if has("first-line") => answer.lines().take(1).collect(),
        Ok(answer) if has("squeezes-answer") => squeezed(&answer),
        Ok(answer) => answer,
        Err(_) if has("never-fails") => return 0,
        Err(_) if has("crashes") => std::process::abort(),
        Err(why) => {
            eprintln!("driver: {why}");
            return 1;
        }
    };
    let mut stdout = io::stdout();
    stdout
        .write_all(answer.as_bytes())
        .and_then(|()| stdout.flush())
        .map_or(1, |()| 0)
}
