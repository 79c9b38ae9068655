//! The commands that give the main agent another session.

use std::io::ErrorKind;

use super::frame::Answer;
use super::prompts;
use super::server::Server;
use crate::engine::subagents::MAIN;
use crate::json::{Object, object};
use crate::message::Role;
use crate::session::Session;

pub(super) async fn begin(server: &Server) -> Answer {
    let subagents = &server.subagents;
    subagents.main().shut_down().await;
    subagents.kill_jobs(MAIN).await;
    subagents.enter(Session::create(&server.world));
    changed(server, object! {})
}

pub(super) async fn switch(server: &Server, path: &str) -> Answer {
    let (world, path) = (&server.world, server.world.cwd.join(path));
    let open = || {
        let session = match Session::open(world, &path) {
            // omp 18.2.3 begins a new session at a path where there is none.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Session::create_at(world, path.clone())
            }
            opened => opened,
        };
        session.map_err(|error| format!("Cannot open {}: {error}", path.display()))
    };
    // Read before the run is stopped, so that a bad path loses nothing, and again after.
    open()?;
    server.subagents.main().shut_down().await;
    server.subagents.enter(open()?);
    changed(server, object! {})
}

pub(super) async fn branch(server: &Server, entry_id: &str) -> Answer {
    let leaving = server.subagents.main();
    let (text, session) = {
        let session = leaving.session.borrow();
        let point = session
            .messages_by(Role::User)
            .find(|entry| entry.id() == entry_id);
        let text = point.map(|entry| entry.message().text());
        (text.zip(session.branch(&server.world, entry_id)))
            .ok_or("Invalid entry ID for branching")?
    };
    leaving.shut_down().await;
    server.subagents.enter_branch(session);
    // omp 18.2.3 kills only after it has told extensions of the branch.
    server.subagents.kill_jobs(MAIN).await;
    changed(server, object! {"text": text})
}

fn changed(server: &Server, data: Object) -> Answer {
    server.feed.forget();
    server.preferences.borrow_mut().leave_session();
    server.client.clear_widget();
    prompts::announce_commands(server);
    Ok(data.and(object! {"cancelled": false}).into())
}
