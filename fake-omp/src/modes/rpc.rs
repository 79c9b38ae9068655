//! `omp --mode rpc` and `rpc-ui`: commands on stdin and frames on stdout.
//!
//! `input` reads a line into a `command`, `server` takes commands in order, and `replies` and
//! `client` write the `frame`s that come of them.

mod client;
mod command;
mod control;
mod events;
mod feed;
mod frame;
mod input;
mod messages;
mod prompts;
mod replies;
mod results;
mod server;
mod sessions;
mod state;
mod transport;

use std::rc::Rc;

use super::process::{self, Signals};
use crate::exit::Exit;
use crate::journal::Journal;
use crate::session::Session;
use crate::world::World;
use client::Client;
use frame::Frame;
use server::Server;

/// Serves commands until stdin ends, a signal comes or a fault ends the stream.
pub(crate) async fn run(world: &Rc<World>, journal: &Journal) -> Result<u8, Exit> {
    journal.write(None)?;
    let signals = Signals::watch(true)?;
    world.gates.allow_commands();
    let client = Rc::new(Client::new(world)?);
    let server = Server::open(world, &client, Session::at_launch(world)?)?;
    process::leave_processes(world)?;
    client.send(&Frame::Ready {
        protocol_version: 1,
        supported_protocol_versions: [1, 2],
        max_frame_bytes: transport::MAX_FRAME_BYTES,
        max_reassembled_frame_bytes: transport::MAX_REASSEMBLED_BYTES,
    });

    let writer = &client.writer;
    let mut signalled = None;
    tokio::select! {
        biased;
        // The process is to end as a crash would, so nothing is tidied up.
        () = writer.stopped() => {}
        () = world.refused() => server.extension.stop().await,
        () = writer.lost() => server.extension.stop().await,
        code = signals.received() => {
            signalled = Some(code);
            server.extension.stop().await;
        }
        () = server.serve() => server.dispose().await,
    }
    // If the client has stopped reading, a signal still ends the fake after its grace.
    let written = writer.close().await.is_ok();
    if let Some(code) = signalled {
        return Ok(code);
    }
    let failed = !written || server.subagents.main().session.borrow().failed();
    tokio::select! {
        biased;
        code = signals.received() => Ok(code),
        code = process::end(world, failed.into()) => code,
    }
}
