//! `omp --mode rpc` and `rpc-ui`: commands on stdin, frames on stdout, a registry of subagents, and
//! the extension's side of the link to the real `noli-bridge`.
//!
//! One [`Host`] stands for the omp process, and each module adds one side of it. All runs on one
//! thread. No `RefCell` is borrowed across an await or while an agent runs, and each change to the
//! registry is sent to the sidecar as it is made, so a reply never overtakes the rows before it.

mod calls;
mod children;
mod commands;
mod definitions;
mod disk;
mod frames;
mod link;
mod messages;
mod pipes;
mod progress;
mod prompts;
mod puppet;
mod registry;
mod roots;
mod state;
mod subagents;

use std::cell::{Cell, RefCell};
use std::process::ExitCode;
use std::rc::Rc;
use std::task::{Context, Waker};

use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use crate::engine::Agent;
use crate::engine::message::merge;
use crate::exit::{COULD_NOT_RUN, Exit};
use crate::host_script::{HostScript, Point};
use crate::world::World;

macro_rules! scenarios {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../scenarios/rpc/", $name, ".toml")))),*]
    };
}

/// The built-in scenarios of RPC mode and the registry, by name.
pub(crate) const SCENARIOS: &[(&str, &str)] = scenarios! {
    "local-command" "big-frame" "dialog" "late-reply" "idle-parent"
    "unscanned" "kill-undone" "no-transcript" "nested" "export-dropped"
};

/// The registry id of the top-level agent.
const MAIN: &str = "Main";

/// What omp would throw, as its message.
type Thrown = String;

struct Host {
    world: Rc<World>,
    script: RefCell<HostScript>,
    out: pipes::Output,
    /// Set before the first command is read.
    main: RefCell<Option<Rc<Agent>>>,
    /// The extension has no top-level session.
    detached: Cell<bool>,
    registry: RefCell<registry::Registry>,
    latches: RefCell<disk::Latches>,
    subagents: RefCell<subagents::Subagents>,
    preferences: RefCell<state::Preferences>,
    late: RefCell<Vec<commands::LateReply>>,
    dialogs: RefCell<prompts::Dialogs>,
    link: RefCell<link::Link>,
    /// Rung when the registry or the link changes.
    changed: Notify,
}

/// Serves commands until stdin ends or a signal comes.
pub(crate) async fn run(world: Rc<World>) -> Result<ExitCode, Exit> {
    let listen = |kind| signal(kind).map_err(Exit::fake);
    let mut hangup = listen(SignalKind::hangup())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut terminate = listen(SignalKind::terminate())?;
    let session = world.open_session()?;
    let host = Rc::new(Host {
        script: RefCell::new(world.scenario.host.clone().unwrap_or_default()),
        world,
        out: pipes::Output::new(),
        main: RefCell::default(),
        detached: Cell::default(),
        registry: RefCell::default(),
        latches: RefCell::default(),
        subagents: RefCell::default(),
        preferences: RefCell::default(),
        late: RefCell::default(),
        dialogs: RefCell::default(),
        link: RefCell::default(),
        changed: Notify::new(),
    });
    host.open_first_root(session).map_err(Exit::fake)?;
    host.out.send(json!({
        "type": "ready",
        "protocolVersion": 1,
        "supportedProtocolVersions": [1, 2],
        "maxFrameBytes": frames::MAX_FRAME_BYTES,
        "maxReassembledFrameBytes": frames::MAX_REASSEMBLED_BYTES,
    }));

    let code = tokio::select! {
        () = host.serve_commands() => 0,
        () = host.out.lost() => 1,
        _ = hangup.recv() => 129,
        _ = interrupt.recv() => 130,
        _ = terminate.recv() => 143,
    };
    if code == 0 {
        host.dispose().await;
    }
    host.stop_sidecar().await;
    // A client that has stopped reading must still be able to end the fake.
    let flushed = tokio::select! {
        flushed = host.out.close() => flushed,
        _ = terminate.recv() => return Ok(143.into()),
        _ = interrupt.recv() => return Ok(130.into()),
        () = tokio::time::sleep(pipes::FLUSH_TIME), if code != 0 => false,
    };
    Ok(ExitCode::from(match code {
        0 if host.world.broken() => COULD_NOT_RUN,
        0 if !flushed || host.main().session.borrow().failed() => 1,
        code => code,
    }))
}

impl Host {
    fn main(&self) -> Rc<Agent> {
        self.main.borrow().clone().expect("the first root is open")
    }

    /// Passes a named point, where the script may make the host wait or throw.
    async fn pass(&self, point: Point) -> Result<(), Thrown> {
        if self.script.borrow().hold.contains(&point) {
            self.pass_gate(&point.gate()).await;
        }
        if self.script.borrow().throw.contains(&point) {
            return Err(format!("scripted failure at {}", point.gate()));
        }
        Ok(())
    }

    async fn pass_gate(&self, name: &str) {
        if let Err(error) = self.world.gates.pass(name).await {
            self.world
                .complain(format_args!("cannot wait at the gate {name}: {error}"));
        }
    }

    /// Waits until something about the registry or the link is so.
    async fn until(&self, is_so: impl Fn() -> bool) {
        while !is_so() {
            self.changed.notified().await;
        }
    }

    /// Sends an `extension_ui_request`, and returns its id.
    fn ui(&self, request: Value) -> String {
        let id = self.world.clock.short_id() + &self.world.clock.short_id();
        let mut frame = json!({"type": "extension_ui_request", "id": id});
        merge(&mut frame, request);
        self.out.send(frame);
        id
    }

    /// An extension that ships with omp clears its widget at each session event and `agent_end`.
    fn clear_widget(&self) {
        self.ui(json!({"method": "setWidget", "widgetKey": "autoresearch"}));
    }
}

/// Starts work as JavaScript starts an async function: at once, up to its first wait.
fn start(work: impl Future<Output = ()> + 'static) {
    let mut work = Box::pin(work);
    if work
        .as_mut()
        .poll(&mut Context::from_waker(Waker::noop()))
        .is_pending()
    {
        tokio::task::spawn_local(work);
    }
}

/// Leaves out the fields that would be `undefined` in omp.
fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// A string field that a command must have.
fn required<'a>(command: &'a Value, field: &str) -> Result<&'a str, Thrown> {
    (command[field].as_str()).ok_or_else(|| format!("The command needs `{field}`, a string"))
}
