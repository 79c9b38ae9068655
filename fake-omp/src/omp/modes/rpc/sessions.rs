//! The commands that give the main agent another session, or sum up the one that it has.

use std::path::{Path, PathBuf};

use super::commands::Command;

use super::frame::CommandResult;
use super::server::RpcServer;
use super::slash;
use crate::omp::engine::subagents::MAIN;
use crate::omp::message::Role;
use crate::omp::session::Session;
use crate::omp::world::Thrown;
use crate::shared::json::{Json, Object, object};
use crate::shared::release::{COMPACTION_METHODS, KEEPS_TO_ITS_FOLDER};
use crate::shared::scenario::{ResumeFault, SUMMARY};

pub(super) async fn begin(Command { server, fields, .. }: &Command) -> CommandResult {
    let folder = server.opened_folder.borrow().clone();
    start_afresh(server, folder.as_deref(), fields["parentSession"].as_text()).await;
    changed(server, object! {})
}

async fn start_afresh(server: &RpcServer, folder: Option<&Path>, parent: Option<&str>) {
    let leaving = server.subagents.main();
    leaving.leave().await;
    server.subagents.kill_jobs(MAIN).await;
    let session = leaving
        .session
        .borrow()
        .renew(&server.world, folder, parent);
    server.subagents.enter(session);
}

pub(super) async fn switch(command: &Command) -> CommandResult {
    let (server, path) = (&command.server, command.field::<String>("sessionPath")?);
    let file = server.world.cwd.join(&path);
    match server.world.fault.resume {
        // omp then keeps sessions in memory, and looks for the file there.
        None if server.world.args.no_session => {
            return Err(format!("File not found: {}", file.display()).into());
        }
        None if is_of_another_folder(server, &file) => {
            if !server.world.release.has(KEEPS_TO_ITS_FOLDER)
                || command.main.activity.is_streaming()
            {
                return command
                    .refuse("this switch to a session of another folder")
                    .await;
            }
            return Ok(object! {"cancelled": true}.into());
        }
        None => enter_file(server, file).await?,
        Some(ResumeFault::Fresh) => return begin(command).await,
        Some(ResumeFault::Refused) => return Err(format!("Session \"{path}\" not found.").into()),
    }
    changed(server, object! {})
}

/// Goes on with the newest session in a folder, or else begins one there.
pub(super) async fn open(command: &Command) -> CommandResult {
    let (server, world) = (&command.server, &command.server.world);
    let folder = world.cwd.join(command.field::<String>("sessionDir")?);
    let current = command
        .main
        .session
        .borrow()
        .file()
        .map(|file| world.cwd.join(file));
    let current = current.ok_or("open_session requires session persistence (omit --no-session)")?;
    let newest = Session::newest_in(world, &folder).map_err(|error| error.to_string())?;
    let blank = command.main.session.borrow().messages().next().is_none();
    match &newest {
        Some(newest) if *newest == current => {}
        None if blank && current.parent() == Some(&folder) => {}
        Some(newest) if is_of_another_folder(server, newest) => {
            return command.refuse("opening a session of another folder").await;
        }
        Some(newest) => {
            enter_file(server, newest.clone()).await?;
            forget_session(server);
        }
        None => {
            start_afresh(server, Some(&folder), None).await;
            forget_session(server);
        }
    }
    server.opened_folder.replace(Some(folder));
    announce(server);
    let main = server.subagents.main();
    let session = main.session.borrow();
    Ok(Json::from(object! { "cancelled": false,
        "resumed": newest.is_some(),
        "sessionId": &session.id,
        "sessionFile": session.file(),
    }))
}

fn is_of_another_folder(server: &RpcServer, file: &Path) -> bool {
    let world = &server.world;
    Session::open(world, file).is_ok_and(|session| session.other_folder(world).is_some())
}

async fn enter_file(server: &RpcServer, path: PathBuf) -> Result<(), Thrown> {
    let world = &server.world;
    let open = || {
        let session = Session::open_or_begin(world, &path);
        session.map_err(|error| format!("Cannot resume session \"{}\": {error}.", path.display()))
    };
    // Read before the run is stopped, so that a bad path loses nothing, and again after.
    open()?;
    server.subagents.main().leave().await;
    let mut session = open()?;
    session.is_switched_to = true;
    session.end_interrupted_turn(world);
    if !path.exists() {
        session.save();
    }
    server.subagents.enter(session);
    Ok(())
}

pub(super) async fn branch(command: &Command) -> CommandResult {
    let (server, leaving) = (&command.server, &command.main);
    let entry_id = &command.field::<String>("entryId")?;
    let (text, session) = {
        let session = leaving.session.borrow();
        let point = session
            .messages_by(Role::User)
            .find(|entry| entry.id() == entry_id);
        let text = point.map(|entry| entry.message().text());
        text.zip(session.branch(&server.world, entry_id))
            .ok_or("Invalid entry ID for branching")?
    };
    leaving.shut_down().await;
    server.subagents.enter_branch(session);
    // omp 18.2.3 kills only after it has told extensions of the branch.
    server.subagents.kill_jobs(MAIN).await;
    changed(server, object! {"text": text})
}

/// Sums up the older part of the session.
pub(super) async fn compact(command @ Command { main, .. }: &Command) -> CommandResult {
    if main.activity.is_streaming() {
        return command.refuse("`compact` during a run").await;
    }
    Ok(Json::of(&main.compactor.on_request(false).await?))
}

/// Goes on from a summary: in the same session, or on 17.3.5 in a new one.
pub(super) async fn hand_off(Command { server, main, .. }: &Command) -> CommandResult {
    if main.activity.is_streaming() {
        return Err("Cannot hand off while a response is in progress".into());
    } else if main.session.borrow().messages().nth(1).is_none() {
        return Err("Nothing to hand off (no messages yet)".into());
    } else if server.world.release.has(COMPACTION_METHODS) {
        main.compactor.on_request(true).await?;
    } else {
        start_afresh(server, None, None).await;
        forget_session(server);
        server.subagents.main().note(object! {
            "role": "custom",
            "customType": "handoff",
            "content": format!("<handoff-context>\n{SUMMARY}\n</handoff-context>"),
            "display": true,
            "attribution": "agent",
            "timestamp": server.world.clock.now_ms(),
        });
    }
    Ok(object! {}.into())
}

fn changed(server: &RpcServer, data: Object) -> CommandResult {
    forget_session(server);
    announce(server);
    Ok(data.and(object! {"cancelled": false}).into())
}

fn forget_session(server: &RpcServer) {
    server.feed.forget();
    server.client.events.close_messages();
    server.client.tools.forget_session();
    server.client.clear_widget();
}

fn announce(server: &RpcServer) {
    server.client.results.abort_all();
    server.send_results();
    slash::announce(server);
}
