//! `omp --mode rpc` and `rpc-ui`: commands on stdin and frames on stdout.
//!
//! Each line is read into a `request`. `server` takes requests in order and looks each up in
//! `commands`, and `replies` and `client` write the `frame`s that come of them. What omp asks in
//! turn is in `questions`.

mod bash;
mod client;
mod commands;
mod control;
mod events;
mod export;
mod feed;
mod frame;
mod host_tools;
mod host_uris;
mod messages;
mod prompts;
mod questions;
mod replies;
mod request;
mod results;
mod server;
mod sessions;
mod slash;
mod state;
mod transport;

use std::rc::Rc;

use super::process::{self, ConversationEnd, Signals};
use crate::omp::engine::start;
use crate::omp::session::{CloseReason, Session};
use crate::omp::world::World;
use crate::shared::exit::EarlyExit;
use crate::shared::journal::Journal;
use client::RpcClient;
use frame::Frame;
use server::RpcServer;

/// Serves commands until stdin ends, a signal comes or a fault ends the stream.
pub(crate) async fn run(world: &Rc<World>, journal: &Journal) -> Result<u8, EarlyExit> {
    journal.write(None)?;
    super::process::refuse_given_session_id(world)?;
    let signals = Signals::watch()?;
    world.gates.allow_commands();
    let client = Rc::new(RpcClient::new(world)?);
    let server = RpcServer::open(world, &client, Session::at_launch(world)?)?;
    process::leave_processes(world)?;
    client.send(&Frame::Ready {
        protocol_version: 1,
        supported_protocol_versions: [1, 2],
        max_frame_bytes: transport::MAX_FRAME_BYTES,
        max_reassembled_frame_bytes: transport::MAX_REASSEMBLED_BYTES,
    });

    let writer = &client.writer;
    let stop = process::until_stopped(world, writer, &signals, server.serve()).await;
    match stop {
        ConversationEnd::Crashed => {
            // Under the fault `hang` the agent would otherwise go on unseen.
            let main = server.subagents.main();
            start(async move { main.leave().await });
        }
        ConversationEnd::Signalled(code) => {
            // In this mode omp notes the signal and exits. It neither reports nor saves the run's end.
            server
                .subagents
                .close_sessions(CloseReason::Signalled(code));
            let main = server.subagents.main();
            start(async move { main.leave().await });
            server.extension.stop().await;
        }
        ConversationEnd::Abandoned => server.extension.stop().await,
        ConversationEnd::Finished => server.dispose().await,
    }
    let failed = server.subagents.main().session.borrow().failed();
    process::conclude(world, writer, &signals, stop, failed).await
}
