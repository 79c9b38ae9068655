//! A turn as its user has it: progress on the terminal, and signals that end it.

use std::time::Duration;

use anyhow::Result;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use ompkit::agent::{self, AgentOutput, AgentSpec, Invocation, Progress, SeatState};
use ompkit_protocol::text::inert_line;

/// Runs the turn. If a signal cut it short, also gives the exit code that a shell expects.
pub(super) async fn run_turn(
    spec: &AgentSpec,
    seat: &mut SeatState,
    invocation: &Invocation,
) -> Result<(AgentOutput, Option<u8>)> {
    let (signal, mut signalled) = (stop_signal()?, None);
    let interrupt = async { signalled = Some(signal.await) };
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

/// Gives the exit code for the first signal that asks us to stop. The agent has a process group of
/// its own, so each of these would otherwise end only us.
#[cfg(unix)]
fn stop_signal() -> Result<impl Future<Output = u8>> {
    use std::task::Poll;

    use tokio::signal::unix::{SignalKind, signal};

    // Listening would undo `nohup`. Only a child can find that out without unsafe code.
    let probe = std::process::Command::new("/bin/sh")
        .args(["-c", "kill -HUP $$"])
        .status();
    let nohup = probe.is_ok_and(|status| status.success());
    let always = [
        SignalKind::interrupt(),
        SignalKind::quit(),
        SignalKind::terminate(),
    ];
    let mut listeners = Vec::new();
    for kind in always.into_iter().chain((!nohup).then(SignalKind::hangup)) {
        listeners.push((128 + kind.as_raw_value() as u8, signal(kind)?));
    }
    Ok(std::future::poll_fn(move |cx| {
        let heard = listeners
            .iter_mut()
            .find_map(|(code, listener)| listener.poll_recv(cx).is_ready().then_some(*code));
        heard.map_or(Poll::Pending, Poll::Ready)
    }))
}

/// Gives the exit code for SIGINT at the first Ctrl-C.
#[cfg(windows)]
fn stop_signal() -> Result<impl Future<Output = u8>> {
    let mut presses = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        presses.recv().await;
        130
    })
}
