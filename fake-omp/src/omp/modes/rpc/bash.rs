//! The command `bash`. Nothing is run: the scenario gives the result.

use super::commands::Command;
use super::frame::{CommandResult, DONE};
use super::request::Address;
use super::server::RpcServer;
use crate::omp::engine::tools::BASH;
use crate::shared::catalogue::moment::Moment;
use crate::shared::files::MAX_OUTPUT_BYTES;
use crate::shared::json::{Object, object};
use crate::shared::scenario::Bash;

const CANCELLED: &str = "[Command cancelled]\n";

/// Answers the command, and adds it to the conversation.
pub(super) async fn run(server: &RpcServer, from: &Address, command: &str) {
    let (world, main) = (&server.world, server.subagents.main());
    let Some(bash) = world.scenario.bash.iter().find(|it| it.command == command) else {
        let what = format!("running {command:?}, which no `[[bash]]` of the scenario names,");
        return server.refuse(from, &what).await;
    };
    if let Some(what) = world.surroundings.unplayed_at(Moment::Call(BASH.name)) {
        return server.refuse(from, &what).await;
    }
    if bash.run {
        let what = format!("running {command:?}, which has `run = true`,");
        return server.refuse(from, &what).await;
    }
    if bash.result.len() > MAX_OUTPUT_BYTES {
        let what = "a `[[bash]]` result of over 50 KiB";
        return server.refuse(from, what).await;
    }
    let pending = server.replies.pending();
    let ended: Option<&Bash> = tokio::select! {
        biased;
        () = server.bash_aborted.notified() => None,
        () = world.clock.wait(bash.takes_ms) => Some(bash),
    };
    let output = ended.map_or(CANCELLED, |bash| &bash.result);
    let exit_code = ended.map(|bash| bash.exit_code);
    let cwd = main.session.borrow().cwd.clone();
    let result = object! {
        "exitCode": exit_code,
        "cancelled": ended.is_none(),
        "workingDir": ended.map(|_| cwd.as_path()),
        "output": output,
        "truncated": false,
    };
    let sizes = sizes(ended.map_or("", |bash| &bash.result));
    let message = object! {
        "role": "bashExecution",
        "command": command,
        "output": output,
        "exitCode": exit_code,
        "cancelled": ended.is_none(),
        "truncated": false,
        "timestamp": world.clock.now_ms(),
    };
    server.replies.send(from, Ok(result.and(sizes).into()));
    drop(pending);
    main.activity.idle().await;
    main.note(message);
}

pub(super) fn abort(command: &Command) -> CommandResult {
    command.server.bash_aborted.notify_waiters();
    DONE
}

fn sizes(output: &str) -> Object {
    let lines = match output {
        "" => 0,
        _ => output.split('\n').count(),
    };
    let bytes = output.len();
    object! {"totalLines": lines, "totalBytes": bytes, "outputLines": lines, "outputBytes": bytes}
}
