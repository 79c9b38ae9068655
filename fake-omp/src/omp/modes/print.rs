//! Print mode: `omp -p`, with or without `--mode=json`.

mod input;

use std::cell::Cell;
use std::rc::Rc;
use std::{future, io};

use super::process::{self, Signals};
use crate::omp::cli::Mode;
use crate::omp::engine::subagents::Subagents;
use crate::omp::engine::{Frontend, Interruption, Printing};
use crate::omp::event::Event;
use crate::omp::session::{CloseReason, SavedMessage, Session};
use crate::omp::wire::{FrameMode, FrameWriter, one_line};
use crate::omp::world::World;
use crate::shared::exit::{EarlyExit, say};
use crate::shared::journal::Journal;
use crate::shared::release::{
    ADVISOR_EVENT, CLOSED_STDOUT_FAILS, FAILED_TURN_FAILS, REPORTS_SIGNALS,
};
use crate::shared::scenario::StdinFault;

/// All that omp prints when it opens its session picker with no terminal, and closes it again.
const PICKER: &str = "\x1b[?2026l\x1b[?7h\x1b[?1l\x1b>\x1b[?2004l\x1b[?2031l\x1b[?2048l\x1b[?5522l\
                      \x1b[<u\x1b[>4;0m\x1b[?1006l\x1b[?1003l\x1b[?1000l\x1b[0 q\x1b[?25h";

struct Printer {
    writer: FrameWriter,
    full_updates: bool,
    state: Cell<Printing>,
}

impl Frontend for Printer {
    fn event(&self, event: Event<'_>) {
        event.without_payloads(|event| {
            if self.full_updates {
                return self.writer.send(&event);
            }
            self.writer.send(&event.without_snapshots());
        });
    }

    fn printing(&self) -> Option<Printing> {
        Some(self.state.get())
    }
}

pub(crate) async fn run(world: &Rc<World>, journal: &Journal) -> Result<u8, EarlyExit> {
    let signals = Signals::watch()?;
    let json = world.args.mode == Mode::Json;
    // Text mode prints no frames.
    let encoder = if json { one_line } else { |_| Vec::new() };
    let printer = Rc::new(Printer {
        writer: FrameWriter::new(&world.fault, FrameMode::Print, Box::new(encoder))?,
        full_updates: world.fault.full_updates,
        state: Cell::new(Printing {
            streams_text: json,
            is_last_prompt: true,
        }),
    });
    let writer = &printer.writer;
    let stdin = match world.fault.stdin {
        None => tokio::select! {
            stdin = input::read_stdin() => stdin?,
            code = signals.received() => return Ok(code),
        },
        Some(_) => Some("(stdin is not read)".into()),
    };
    journal.write(stdin.as_deref().filter(|_| world.fault.stdin.is_none()))?;
    let is_piped = stdin.as_ref().is_some_and(|text| !text.trim().is_empty());
    if !world.args.print && !world.args.flags.contains(&"mode") && !is_piped {
        return Err(EarlyExit::fake(
            "interactive mode is not modelled; add -p, or see --help",
        ));
    }
    let prompts = input::prompts(world, stdin)?;
    if world.args.resume.as_deref() == Some("") {
        writer.line(PICKER.into());
        writer.finish();
        return Ok(0);
    }
    let session = Session::at_launch(world)?;
    let subagents = Subagents::open(world, session, Rc::clone(&printer) as _);
    let subagents = subagents.map_err(EarlyExit::fake)?;
    let agent = subagents.main();
    process::leave_processes(world)?;

    writer.send(&agent.session.borrow().header());
    if !prompts.is_empty() {
        if !json {
            say("Working...");
        } else if world.release.has(ADVISOR_EVENT) && !world.args.no_session {
            writer.send(&Event::AdvisorCostChanged);
        }
    }
    if let Some(code) = converse(world, &subagents, &prompts, &printer, &signals).await {
        return Ok(code);
    }
    if world.fault.signal.is_none() && world.fault.stop_after.is_none() {
        subagents.close_sessions(CloseReason::Disposed);
    }

    let last = agent.last_answer();
    let last = last.filter(|_| !prompts.is_empty()).unwrap_or_default();
    if !json && !world.broken() {
        print_answer(world, writer, &last);
    }
    let failed_turn =
        last.error_message.is_some() && (!json || world.release.has(FAILED_TURN_FAILS));
    let failed = match writer.close().await {
        Ok(()) => failed_turn || agent.session.borrow().failed(),
        Err(error) => report_lost_stdout(world, &error),
    };
    let end = async {
        if world.fault.stdin == Some(StdinFault::Late) {
            input::read_stdin().await?;
        }
        process::end(world, failed.into()).await
    };
    tokio::select! {
        code = end => code,
        code = signals.received() => Ok(code),
    }
}

/// Runs the prompts. If a signal ends them, gives the exit code that it calls for.
async fn converse(
    world: &World,
    subagents: &Subagents,
    prompts: &[input::InputPrompt],
    printer: &Printer,
    signals: &Signals,
) -> Option<u8> {
    let (agent, mut signalled) = (subagents.main(), None);
    let turns = async {
        for (prompt, number) in prompts.iter().zip(1..) {
            printer.state.update(|state| Printing {
                is_last_prompt: number == prompts.len(),
                ..state
            });
            agent.prompt(&prompt.text, prompt.images.clone()).await;
            if agent.activity.interrupted().is_some() {
                break;
            }
        }
    };
    let deadline = async {
        if let Some(time) = world.args.max_time {
            tokio::time::sleep(time).await;
            agent.activity.interrupt(Interruption::Deadline);
        }
        future::pending::<()>().await;
    };
    let signal = async {
        let code = *signalled.insert(signals.received().await);
        subagents.close_sessions(CloseReason::Signalled(code));
        if world.release.has(REPORTS_SIGNALS) {
            agent.activity.interrupt(Interruption::Exit);
            future::pending::<()>().await;
        }
    };
    tokio::select! {
        biased;
        () = printer.writer.stopped() => {}
        () = world.refused() => {}
        () = signal => {}
        () = deadline => {}
        () = turns => {}
    }
    signalled
}

/// What text mode prints.
fn print_answer(world: &World, writer: &FrameWriter, last: &SavedMessage) {
    if let Some(error) = &last.error_message {
        return say(error);
    }
    for block in last.blocks() {
        let thought = block.thinking.as_deref();
        let thought = thought.filter(|it| world.args.print_thoughts && !it.trim().is_empty());
        if let Some(text) = block.text.as_deref().or(thought) {
            writer.line(format!("{}\n", plain(text)).into_bytes());
        }
    }
}

/// Tells whether omp counts this as a failure.
fn report_lost_stdout(world: &World, error: &io::Error) -> bool {
    let closed = error.kind() == io::ErrorKind::BrokenPipe;
    let name = if closed { "EPIPE: " } else { "" };
    say(&format!("fake-omp: cannot write to stdout: {name}{error}"));
    !closed || world.release.has(CLOSED_STDOUT_FAILS)
}

/// Text mode drops terminal escapes and control characters, CR among them.
fn plain(text: &str) -> String {
    let characters = anstream::adapter::strip_str(text).flat_map(str::chars);
    characters
        .filter(|&c| !c.is_control() || c == '\n' || c == '\t')
        .collect()
}
