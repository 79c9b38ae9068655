//! Print mode: `omp -p`, with or without `--mode=json`.

mod children;
mod input;
mod output;
mod process;

use std::future;
use std::process::ExitCode;
use std::rc::Rc;

use serde_json::{Value, json};

use crate::cli::Mode;
use crate::engine::{Agent, Stop, message};
use crate::exit::{COULD_NOT_RUN, Exit, say};
use crate::journal::Journal;
use crate::scenario::StdinFault;
use crate::world::World;
use output::Output;
use process::Signals;

/// All that omp prints when it opens its session picker with no terminal, and closes it again.
const PICKER: &str = "\x1b[?2026l\x1b[?7h\x1b[?1l\x1b>\x1b[?2004l\x1b[?2031l\x1b[?2048l\x1b[?5522l\
                      \x1b[<u\x1b[>4;0m\x1b[?1006l\x1b[?1003l\x1b[?1000l\x1b[0 q\x1b[?25h";

pub(crate) async fn run(world: &Rc<World>, journal: &Journal) -> Result<ExitCode, Exit> {
    let mut signals = Signals::watch(world.release).map_err(Exit::fake)?;
    let stdin = match world.fault.stdin {
        None => tokio::select! {
            stdin = input::read_stdin() => stdin?,
            code = signals.received() => return Ok(code),
        },
        Some(_) => Some("(stdin is not read)".into()),
    };
    journal.write(stdin.as_deref().filter(|_| world.fault.stdin.is_none()))?;
    if !world.args.print && world.args.mode == Mode::Text && stdin.is_none() {
        return Err(Exit::fake(
            "interactive mode is not modelled; add -p, or see --help",
        ));
    }
    let prompts = input::prompts(world, stdin)?;
    let output = Rc::new(Output::new(Rc::clone(world)));
    if world.args.resume.as_deref() == Some("") {
        output.write(PICKER.as_bytes());
        return Ok(ExitCode::SUCCESS);
    }
    let session = world.open_session()?;
    process::leave_processes(world)?;

    output.event(session.header());
    if !prompts.is_empty() {
        if world.args.mode == Mode::Text {
            say("Working...");
        } else if world.release.advisor_event && !world.args.no_session {
            output.event(&json!({"type": "advisor_cost_changed"}));
        }
    }
    let sink = Rc::clone(&output);
    let spawner = Rc::new(children::Children::new(Rc::clone(world)));
    let agent = Agent::new(
        Rc::clone(world),
        session,
        None,
        move |event| sink.event(event),
        spawner,
    );

    let mut signalled = None;
    let turns = async {
        for prompt in &prompts {
            agent.prompt(prompt).await;
            if agent.stopped().is_some() {
                break;
            }
        }
    };
    let deadline = async {
        if let Some(time) = world.args.max_time {
            tokio::time::sleep(time).await;
            agent.stop(Stop::Deadline);
        }
        future::pending::<()>().await;
    };
    let signal = async {
        signalled = Some(signals.received().await);
        agent.stop(Stop::Signal);
        future::pending::<()>().await;
    };
    tokio::select! {
        biased;
        () = output.ended() => {}
        () = signal => {}
        () = deadline => {}
        () = turns => {}
    }
    if let Some(code) = signalled {
        return Ok(code);
    }

    let code = conclude(world, &agent, &output, !prompts.is_empty());
    output.finish();
    let end = async {
        if world.fault.stdin == Some(StdinFault::Late) {
            input::read_stdin().await?;
        }
        Ok(process::end(world, code).await)
    };
    tokio::select! {
        code = end => code,
        code = signals.received() => Ok(code),
    }
}

/// Prints what text mode prints, and gives the exit code.
fn conclude(world: &World, agent: &Agent, output: &Output, prompted: bool) -> u8 {
    let session = agent.session.borrow();
    let last = session
        .messages()
        .rfind(|message| message["role"] == "assistant");
    let last = last.filter(|_| prompted).unwrap_or(&Value::Null);
    let error = last["errorMessage"].as_str();
    let text_mode = world.args.mode == Mode::Text;
    if text_mode && !world.broken() {
        error.into_iter().for_each(say);
        for block in message::blocks(last).iter().filter(|_| error.is_none()) {
            let thought = (block["thinking"].as_str())
                .filter(|thought| world.args.print_thoughts && !thought.trim().is_empty());
            if let Some(text) = block["text"].as_str().or(thought) {
                output.line(format!("{}\n", plain(text)).into_bytes());
            }
        }
    }
    if world.broken() {
        COULD_NOT_RUN
    } else if let Some(code) = output.failure() {
        code
    } else if session.failed() || (error.is_some() && text_mode) {
        1
    } else if error.is_some() {
        world.release.failed_exit
    } else {
        0
    }
}

/// Text mode drops terminal escapes and control characters, CR among them.
fn plain(text: &str) -> String {
    let characters = anstream::adapter::strip_str(text).flat_map(str::chars);
    characters
        .filter(|&c| !c.is_control() || c == '\n' || c == '\t')
        .collect()
}
