//! The sessions that are open in this process, and the requests that open one.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::calls::resolve;
use super::client::AcpClient;
use super::connection::{MethodResult, field, not_an_object, shown};
use super::frame::Update;
use super::server::AcpServer;
use super::{history, options, stored};
use crate::omp::engine::subagents::Subagents;
use crate::omp::engine::{Agent, slash, start};
use crate::omp::session::{CloseReason, Session};
use crate::omp::world::Thrown;
use crate::shared::json::{Json, Object, object};
use crate::shared::scenario::ResumeFault;

/// omp reads these anew in each session's folder. The fake reads them once, in its own.
const PROJECT_SETTINGS: [&str; 2] = [".omp/settings.json", ".omp/config.yml"];

pub(super) struct OpenSession {
    pub(super) client: Rc<AcpClient>,
    subagents: Rc<Subagents>,
    pub(super) is_planning: Cell<bool>,
}

impl OpenSession {
    pub(super) fn agent(&self) -> Rc<Agent> {
        self.subagents.main()
    }

    pub(super) fn has_child(&self, name: &str) -> bool {
        self.subagents.registry.row(name).is_some()
    }

    /// The updates that follow the response which opened it.
    pub(super) fn announce(&self) {
        let mut commands = slash::list(&self.client.world, &self.client.cwd);
        for command in &mut commands {
            command.retain(|key, _| matches!(key, "name" | "description" | "input"));
        }
        let available_commands = &commands;
        self.client.update(Update::Commands { available_commands });
        let updated_at = self.agent().session.borrow().header()["timestamp"].clone();
        self.client.update(Update::SessionInfo { updated_at });
    }

    /// Stops the prompt that is under way, if any. The client hears nothing more of it: a call that
    /// was running stays pending.
    pub(super) async fn cancel(&self) {
        if let Some(turn) = self.client.turn.take() {
            let result = super::prompt::result(self, "cancelled");
            self.agent().abort().await;
            self.client.connection.respond(&turn.request, Ok(result));
        }
    }

    /// Stops its agent, and does not wait for that.
    pub(super) fn abandon(&self) {
        let main = self.subagents.main();
        start(async move { main.leave().await });
    }

    pub(super) async fn close(&self, ending: CloseReason) {
        if let CloseReason::Signalled(_) = ending {
            self.subagents.close_sessions(ending);
        }
        self.cancel().await;
        self.subagents.dispose(ending).await;
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reopening {
    /// The client is sent the history.
    Load,
    Resume,
}

pub(super) async fn create(server: &AcpServer, params: &Json) -> MethodResult {
    let cwd = absolute(field(params, "cwd")?)?;
    let mut saved = Session::create_for(&server.world, &cwd);
    saved.save();
    check_setup(server, &cwd, &params["mcpServers"]).await?;
    let session = open(server, saved)?;
    Ok(object! {"sessionId": &session.client.id}.and(introduce(server, session)))
}

pub(super) async fn reopen(server: &AcpServer, params: &Json, how: Reopening) -> MethodResult {
    let (cwd, id) = (absolute(field(params, "cwd")?)?, &params["sessionId"]);
    let servers = match how {
        Reopening::Load => params["mcpServers"].clone(),
        Reopening::Resume => or_none(&params["mcpServers"]),
    };
    let session = match server.find(id) {
        Some(session) if session.client.cwd != cwd => {
            let (id, own, cwd) = (shown(id), session.client.cwd.display(), cwd.display());
            return Err(format!("ACP session {id} is already loaded for {own}, not {cwd}").into());
        }
        Some(session) => {
            check_setup(server, &cwd, &servers).await?;
            session
        }
        None => {
            let mut saved = read(server, id, &cwd).await?;
            saved.is_switched_to = true;
            check_setup(server, &cwd, &servers).await?;
            open(server, saved)?
        }
    };
    if how == Reopening::Load {
        history::replay(&session).await;
    }
    Ok(introduce(server, session))
}

pub(super) async fn fork(server: &AcpServer, params: &Json) -> MethodResult {
    let (cwd, id) = (absolute(field(params, "cwd")?)?, &params["sessionId"]);
    let failed = |error| format!("ACP session fork failed: {}: {error}", shown(id));
    let source = match server.find(id) {
        Some(source) if source.client.turn.borrow().is_some() => {
            let why = "ACP session fork is unavailable while a prompt is in progress";
            return Err(format!("{why}: {}", shown(id)).into());
        }
        Some(source) => {
            refuse_a_move(server, &source.client.cwd, &cwd).await;
            source
                .agent()
                .session
                .borrow()
                .as_saved(&server.world)
                .map_err(failed)?
        }
        None => read(server, id, &cwd).await?,
    };
    let mut saved = source.fork(&server.world).map_err(failed)?;
    saved.is_switched_to = true;
    check_setup(server, &cwd, &or_none(&params["mcpServers"])).await?;
    let session = open(server, saved)?;
    Ok(object! {"sessionId": &session.client.id}.and(introduce(server, session)))
}

/// A session from disk, found by its whole id.
async fn read(server: &AcpServer, id: &Json, cwd: &Path) -> Result<Session, Thrown> {
    let (world, id) = (&server.world, shown(id));
    let path = match world.fault.resume {
        Some(ResumeFault::Fresh) => {
            world.clock.resume_after(&id, 0);
            let mut empty = Session::create_for(world, cwd);
            empty.id = id;
            return Ok(empty);
        }
        Some(ResumeFault::Refused) => None,
        None => stored::find(world, &id),
    };
    let saved = path.and_then(|path| Session::open(world, &path).ok());
    let saved = saved.ok_or_else(|| format!("ACP session not found: {id}"))?;
    refuse_a_move(
        server,
        &saved.recorded_cwd().unwrap_or(saved.cwd.clone()),
        cwd,
    )
    .await;
    Ok(saved)
}

async fn refuse_a_move(server: &AcpServer, own: &Path, wanted: &Path) {
    if own != wanted && dunce::canonicalize(wanted).ok().as_deref() != Some(own) {
        let what = "opening a session in another folder than its own";
        server.connection.refuse(what).await
    }
}

async fn check_setup(server: &AcpServer, cwd: &Path, mcp_servers: &Json) -> Result<(), Thrown> {
    let (connection, own) = (&server.connection, &server.world.cwd);
    if matches!(mcp_servers, Json::Undefined | Json::Null) {
        return Err(not_an_object(mcp_servers, "mcpServers.length"));
    } else if let Some(first) = mcp_servers.items().first() {
        let what = format!("the client's MCP server `{}`", shown(&first["name"]));
        return connection.refuse(&what).await;
    }
    let mut files = PROJECT_SETTINGS
        .iter()
        .flat_map(|name| [cwd.join(name), own.join(name)]);
    if dunce::canonicalize(cwd).ok().as_ref() != Some(own)
        && let Some(file) = files.find(|file| file.exists())
    {
        let file = file.display();
        let what = format!("{file}, with a session outside the process's folder,");
        return connection.refuse(&what).await;
    }
    if cwd != own
        && let Some(what) = server.world.enter(cwd)
    {
        return connection.refuse(&what).await;
    }
    Ok(())
}

fn open(server: &AcpServer, mut saved: Session) -> Result<Rc<OpenSession>, Thrown> {
    saved.end_interrupted_turn(&server.world);
    let client = Rc::new(AcpClient::new(server, &saved));
    let subagents = Subagents::open(&server.world, saved, Rc::clone(&client) as _)?;
    let session = Rc::new(OpenSession {
        client,
        subagents,
        is_planning: Cell::new(false),
    });
    session.client.session.replace(Rc::downgrade(&session));
    server.sessions.borrow_mut().push(Rc::clone(&session));
    Ok(session)
}

/// What every response that opens a session holds.
fn introduce(server: &AcpServer, session: Rc<OpenSession>) -> Object {
    let state = options::state(&session);
    server.unannounced.replace(Some(session));
    state
}

fn or_none(servers: &Json) -> Json {
    servers.items().iter().collect()
}

pub(super) fn absolute(cwd: &Json) -> Result<PathBuf, Thrown> {
    match cwd.as_str().map(Path::new) {
        Some(path) if path.is_absolute() => Ok(resolve(path, "")),
        Some(path) => Err(format!("ACP cwd must be absolute: {}", path.display())),
        None => Err(format!(
            "The \"path\" property must be of type string, got {cwd}"
        )),
    }
}
