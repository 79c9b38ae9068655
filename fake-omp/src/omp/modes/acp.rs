//! `omp acp` and `omp --mode acp`: the Agent Client Protocol, which is JSON-RPC on stdin and stdout.
//!
//! `server` takes each request off the `connection`. An open `session` has an agent, whose events
//! `client` turns into `updates`, and whose tools ask the client for `permission` and a `terminal`.
//! All that omp sends is a `frame`.

mod calls;
mod client;
mod connection;
mod frame;
mod history;
mod options;
mod permission;
mod prompt;
mod server;
mod session;
mod stored;
mod terminal;
mod updates;

use std::rc::Rc;

use super::process::{self, ConversationEnd, Signals};
use crate::omp::session::{CloseReason, Session};
use crate::omp::world::World;
use crate::shared::exit::{EarlyExit, not_modelled};
use crate::shared::host_script::{HostScript, Response};
use crate::shared::journal::Journal;
use connection::Connection;
use server::AcpServer;

/// Serves requests until stdin ends or is malformed, a signal comes or a fault ends the stream.
pub(crate) async fn run(world: &Rc<World>, journal: &Journal) -> Result<u8, EarlyExit> {
    journal.write(None)?;
    refuse_unplayed_setup(world)?;
    process::refuse_given_session_id(world)?;
    let signals = Signals::watch()?;
    let connection = Rc::new(Connection::new(world)?);
    let server = AcpServer::new(world, &connection);
    process::leave_processes(world)?;

    let writer = &connection.writer;
    let stop = process::until_stopped(world, writer, &signals, server.serve()).await;
    match stop {
        ConversationEnd::Crashed => server.abandon_all(),
        ConversationEnd::Abandoned => connection.fail_all_as_refused(),
        ConversationEnd::Signalled(code) => server.close_all(CloseReason::Signalled(code)).await,
        ConversationEnd::Finished => server.close_all(CloseReason::Disconnected).await,
    }
    process::conclude(world, writer, &signals, stop, server.lost_a_transcript()).await
}

fn refuse_unplayed_setup(world: &World) -> Result<(), EarlyExit> {
    if let Some(folder) = &world.args.session_dir {
        Session::newest_in(world, &world.cwd.join(folder))
            .map_err(|error| EarlyExit::fake(format_args!("--session-dir: {error}")))?;
    }
    let unplayed = if let Some(key) = unplayed_key(&world.host.borrow()) {
        format!("`{key}` of the scenario's [host] table in ACP mode")
    } else if world.args.extensions.iter().any(|it| world.is_bridge(it)) {
        "the bridge in ACP mode".into()
    } else if world.args.max_time.is_some() {
        "--max-time in ACP mode".into()
    } else {
        return Ok(());
    };
    Err(EarlyExit::fake(not_modelled(unplayed)))
}

/// A key of the `[host]` table that is set, would matter, and is not played in ACP mode.
fn unplayed_key(host: &HostScript) -> Option<&'static str> {
    let any = |is_set: fn(&Response) -> bool| host.response.iter().any(is_set);
    let keys = [
        ("hold", !host.hold.is_empty() || any(|it| it.hold.is_some())),
        ("throw", !host.throw.is_empty()),
        ("command", !host.command.is_empty()),
        ("after", any(|it| it.after > 0)),
        ("no_id", any(|it| it.no_id)),
        ("stray", any(|it| it.stray)),
        ("then_error", any(|it| it.then_error.is_some())),
        ("code", any(|it| it.code.is_some())),
        ("stale", any(|it| it.stale)),
    ];
    keys.into_iter()
        .find_map(|(key, is_set)| is_set.then_some(key))
}
