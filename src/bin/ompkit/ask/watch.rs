//! A turn as its user has it: progress on the terminal, and signals that end it.

use std::future::poll_fn;
use std::process::Command;
use std::task::Poll;
use std::time::Duration;

use anyhow::Result;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use ompkit::agent::{self, AgentOutput, AgentSpec, Invocation, Progress, SeatState};
use ompkit_protocol::text::inert_line;
use tokio::signal::unix::{SignalKind, signal};

/// Runs the turn. If a signal cut it short, also gives the exit code that a shell expects.
pub(super) async fn run_turn(
    spec: &AgentSpec,
    seat: &mut SeatState,
    invocation: &Invocation,
) -> Result<(AgentOutput, Option<u8>)> {
    let mut listeners = Vec::new();
    for kind in stop_signals() {
        listeners.push((kind.as_raw_value(), signal(kind)?));
    }
    let mut signalled = None;
    let interrupt = poll_fn(|cx| {
        signalled = listeners.iter_mut().find_map(|(number, listener)| {
            listener
                .poll_recv(cx)
                .is_ready()
                .then_some(128 + *number as u8)
        });
        signalled.map_or(Poll::Pending, |_| Poll::Ready(()))
    });
    let style = ProgressStyle::with_template("{spinner} {elapsed} {wide_msg}")?;
    let bar = ProgressBar::new_spinner().with_style(style);
    let shown = !bar.is_hidden();
    let name = inert_line(&spec.id);
    if shown {
        bar.set_message(format!("starting {name}"));
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    let progress = |now: &Progress| {
        if shown {
            let (size, calls) = (HumanBytes(now.bytes), now.tool_calls);
            bar.set_message(format!(
                "{name}, {size}, tool calls: {calls}  {}",
                inert_line(&now.activity)
            ));
        }
    };
    let turn = agent::invoke_with(spec, seat, invocation, interrupt, progress).await;
    bar.finish_and_clear();
    Ok((turn?, signalled))
}

/// The agent has a process group of its own, so each of these would otherwise end only us.
fn stop_signals() -> impl Iterator<Item = SignalKind> {
    // Listening would undo `nohup`. Only a child can find that out without unsafe code.
    let probe = Command::new("/bin/sh")
        .args(["-c", "kill -HUP $$"])
        .status();
    let nohup = probe.is_ok_and(|status| status.success());
    let always = [
        SignalKind::interrupt(),
        SignalKind::quit(),
        SignalKind::terminate(),
    ];
    always.into_iter().chain((!nohup).then(SignalKind::hangup))
}
