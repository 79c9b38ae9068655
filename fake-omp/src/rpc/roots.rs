//! The top-level session: opening one, leaving it for another, and the end of the process.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::rc::Rc;

use ompkit_protocol::link::Row;
use serde_json::{Value, json};

use super::commands::Answer;
use super::messages::branch_points;
use super::prompts::INTERRUPTED;
use super::{Host, MAIN, Thrown, required};
use crate::engine::Agent;
use crate::host_script::Transcript;
use crate::session::Session;

impl Host {
    pub(super) fn open_first_root(self: &Rc<Self>, session: Session) -> Result<(), Thrown> {
        self.register(Row {
            name: "main".into(),
            kind: "main".into(),
            parent_id: None,
            live: true,
            ..self.new_row(MAIN, "running", None)
        });
        self.enter(session, true);
        let transcripts = self.script.borrow().transcript.clone();
        // A resumed session has them already, with whatever has happened to them since.
        let fresh = |transcript: &&Transcript| {
            !self
                .transcript_file(&transcript.path)
                .is_some_and(|file| file.exists())
        };
        transcripts
            .iter()
            .filter(fresh)
            .try_for_each(|transcript| self.plant(transcript))
    }

    /// The root's session file, which need not exist yet.
    pub(super) fn root(&self) -> Option<PathBuf> {
        self.main().session.borrow().file.clone()
    }

    /// The top-level session's id, as the extension sees it.
    pub(super) fn session_id(&self) -> Option<String> {
        (!self.detached.get()).then(|| self.main().session.borrow().id.clone())
    }

    pub(super) async fn change_root(self: &Rc<Self>, kind: &str, command: &Value) -> Answer {
        let mut data = json!({"cancelled": false});
        let leaving = self.main();
        match kind {
            "new_session" => {
                self.close_main().await;
                self.kill_jobs(MAIN).await;
                self.enter(Session::create(&self.world), true);
            }
            "switch_session" => {
                let path = self.world.cwd.join(required(command, "sessionPath")?);
                // Read before the run is stopped, so that a bad path loses nothing, and again after.
                self.session_at(path.clone())?;
                self.close_main().await;
                self.enter(self.session_at(path)?, true);
            }
            _ => {
                let session = leaving
                    .session
                    .borrow()
                    .branch(&self.world, required(command, "entryId")?);
                let point = branch_points(&leaving.session.borrow())
                    .find(|point| point["entryId"] == command["entryId"]);
                let (session, point) = session
                    .zip(point)
                    .ok_or("Invalid entry ID for branching".to_owned())?;
                data = json!({"text": point["text"], "cancelled": false});
                self.close_main().await;
                // omp 18.2.3 leaves the old file in Main's entry, and kills only after the event.
                self.enter(session, false);
                self.kill_jobs(MAIN).await;
            }
        }
        self.subagents.borrow_mut().forget();
        self.preferences
            .borrow_mut()
            .retain(|name, _| name != "sessionName" && name != "todoPhases");
        self.clear_widget();
        self.announce_commands();
        Ok(Some(data))
    }

    /// omp 18.2.3 begins a new session at a path where there is none.
    fn session_at(&self, path: PathBuf) -> Result<Session, Thrown> {
        match Session::open(&self.world, &path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let mut session = Session::create(&self.world);
                session.file = Some(path);
                Ok(session)
            }
            opened => opened.map_err(|error| format!("Cannot open {}: {error}", path.display())),
        }
    }

    async fn close_main(&self) {
        let main = self.main();
        main.abort(INTERRUPTED);
        main.close();
        main.idle().await;
    }

    fn enter(self: &Rc<Self>, session: Session, retarget: bool) {
        if let Some(entry) = self.registry.borrow_mut().get_mut(MAIN) {
            entry.row.session_id = Some(session.id.clone());
            entry.row.streaming = false;
            if retarget {
                entry.row.session_file = session
                    .file
                    .as_ref()
                    .map(|file| file.to_string_lossy().into());
            }
        }
        let host = Rc::clone(self);
        let sink = move |event: &Value| host.main_event(event);
        let main = Agent::new(
            Rc::clone(&self.world),
            session,
            None,
            sink,
            Rc::clone(self) as _,
        );
        self.main.replace(Some(main));
        self.adopt();
    }

    fn main_event(self: &Rc<Self>, event: &Value) {
        match event["type"].as_str() {
            Some("agent_start") => self.update(MAIN, |row| row.streaming = true),
            Some("agent_end") => {
                self.clear_widget();
                self.update(MAIN, |row| row.streaming = false);
            }
            _ => {}
        }
        self.out.send(event.clone());
    }

    /// The orderly end. It writes no tombstone, so a running child comes back parked.
    pub(super) async fn dispose(&self) {
        self.subagents.take();
        self.close_main().await;
        let resting = |row: &Row| {
            matches!(row.status.as_str(), "idle" | "parked") && row.history_agent.is_none()
        };
        let rows = self.registry.borrow().rows();
        for row in rows.iter().filter(|row| resting(row)) {
            self.remove(&row.id);
        }
        self.clear_widget();
    }
}
