//! The extension's care of the sidecar: starting it, restarting it, and passing on its warnings.
//! The fake runs no TypeScript. It knows the extension by its `package.json`.

mod token;

use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::rc::Rc;
use std::time::Duration;
use std::{fs, io};

use ompkit_protocol::bridge::{DIR_VARIABLE, TOKEN_FILE_VARIABLE, TOKEN_VARIABLE};
use ompkit_protocol::link::{FromHost, Init, RESTARTS, ToHost, VERSION};
use ompkit_protocol::text::decode;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::calls::LastRead;
use super::{Host, start};
use crate::exit::say;
use crate::journal::append_line;
use crate::world::variable;

/// How long the first reply waits for the socket.
const START_TIME: Duration = Duration::from_secs(3);
/// How long the exit waits for the sidecar to remove its socket.
const STOP_TIME: Duration = Duration::from_secs(2);

#[derive(Default, Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// There is no sidecar, and none will come.
    #[default]
    Off,
    Starting,
    Listening,
    /// It is about to exit, and is not to be restarted.
    Ending,
}

#[derive(Default)]
pub(super) struct Link {
    pub(super) phase: Phase,
    pub(super) pid: Option<u32>,
    /// Lines for its stdin, which closes when this is dropped.
    lines: Option<mpsc::UnboundedSender<String>>,
    inode: Option<String>,
    pub(super) last_read: Option<LastRead>,
}

/// The sidecar's argv, if `-e` names the bridge's package, a file in it, or its `src/index.ts`.
fn sidecar_of(extension: &Path) -> Option<Vec<String>> {
    let depth = match extension.metadata().ok()?.is_dir() {
        true => 0,
        false if extension.ends_with("src/index.ts") => 2,
        false => 1,
    };
    let folder = extension.ancestors().nth(depth)?;
    let package: Value =
        serde_json::from_str(&decode(&fs::read(folder.join("package.json")).ok()?)).ok()?;
    let argv: Vec<String> =
        serde_json::from_value(package["noliBridge"]["sidecar"].clone()).ok()?;
    (!argv.is_empty()).then_some(argv)
}

impl Host {
    pub(super) async fn start_bridge(self: &Rc<Self>) {
        let mut extensions = self.world.args.extensions.iter();
        let argv = extensions.find_map(|path| sidecar_of(&self.world.cwd.join(path)));
        let (Some(argv), Some(dir)) = (argv, variable(DIR_VARIABLE)) else {
            return;
        };
        let late = self.script.borrow().load_late;
        self.set_phase(Phase::Starting);
        let host = Rc::clone(self);
        start(async move {
            if !late || host.loaded_late().await {
                host.run_extension(&argv, &dir.to_string_lossy()).await;
            }
            *host.link.borrow_mut() = Link::default();
            host.set_phase(Phase::Off);
        });
        if !late {
            let _ = timeout(START_TIME, self.started()).await;
        }
    }

    /// Waits for the gate `load`. False if omp ends first.
    async fn loaded_late(&self) -> bool {
        tokio::select! {
            biased;
            () = self.until(|| self.phase() == Phase::Ending) => return false,
            () = self.pass_gate("load") => {}
        }
        // The extension was not there to hear of these spawns.
        let mut registry = self.registry.borrow_mut();
        for row in registry.rows() {
            if let Some(entry) = registry.get_mut(&row.id) {
                entry.spawned = None;
            }
        }
        true
    }

    async fn run_extension(self: &Rc<Self>, argv: &[String], dir: &str) {
        let (token, warning) = token::take_token();
        if let Some(warning) = warning {
            self.warn(&format!("Noli bridge: {warning}"));
        }
        let Some(token) = token else {
            return;
        };
        let init = Init {
            version: VERSION,
            token,
            dir: dir.into(),
            pid: process::id(),
            stale_inode: None,
        };
        self.supervise(argv, init).await;
    }

    /// Waits while the sidecar starts, and tells whether it listens.
    pub(super) async fn started(&self) -> bool {
        self.until(|| matches!(self.phase(), Phase::Off | Phase::Listening))
            .await;
        self.phase() == Phase::Listening
    }

    pub(super) async fn stop_sidecar(&self) {
        if self.phase() != Phase::Off {
            self.set_phase(Phase::Ending);
            self.link.borrow_mut().lines = None;
            let _ = timeout(STOP_TIME, self.until(|| self.phase() == Phase::Off)).await;
        }
    }

    fn phase(&self) -> Phase {
        self.link.borrow().phase
    }

    fn set_phase(&self, phase: Phase) {
        self.link.borrow_mut().phase = phase;
        self.changed.notify_waiters();
    }

    async fn supervise(self: &Rc<Self>, argv: &[String], mut init: Init) {
        for restarts in 0..=RESTARTS {
            self.set_phase(Phase::Starting);
            init.stale_inode = self.link.borrow().inode.clone();
            let problem = match self.run_sidecar(argv, &init).await {
                _ if self.phase() == Phase::Ending => break,
                Ok(status) if restarts < RESTARTS => {
                    format!(
                        "the sidecar ended ({status}); restart {} of {RESTARTS}",
                        restarts + 1
                    )
                }
                Ok(status) => format!(
                    "the sidecar ended ({status}) after {RESTARTS} restarts; omp carries on without the bridge"
                ),
                Err(error) => {
                    self.warn(&format!(
                        "Noli bridge: cannot start {}: {error}; run `ompkit extension` again",
                        argv[0]
                    ));
                    break;
                }
            };
            self.warn(&format!("Noli bridge: {problem}"));
        }
    }

    /// Runs one sidecar to its end, and says how it ended.
    async fn run_sidecar(self: &Rc<Self>, argv: &[String], init: &Init) -> io::Result<String> {
        let mut sidecar = Command::new(&argv[0])
            .args(&argv[1..])
            .env_remove(TOKEN_VARIABLE)
            .env_remove(TOKEN_FILE_VARIABLE)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let pipes = sidecar.stdin.take().zip(sidecar.stdout.take());
        let (mut stdin, stdout) = pipes.expect("both are piped");
        let mut stderr = sidecar.stderr.take().expect("it is piped");
        let complaint = spawn_local(async move {
            let mut bytes = Vec::new();
            stderr.read_to_end(&mut bytes).await.map(|_| bytes)
        });
        let (sender, mut lines) = mpsc::unbounded_channel::<String>();
        let replies = sender.downgrade();
        spawn_local(async move {
            while let Some(line) = lines.recv().await
                && stdin.write_all(line.as_bytes()).await.is_ok()
            {}
        });
        self.link.borrow_mut().pid = sidecar.id();
        self.link.borrow_mut().lines = Some(sender);
        self.tell(&FromHost::Init(init.clone()));
        self.adopt();
        for entry in self.registry.borrow().entries() {
            entry.spawned.iter().for_each(|frame| self.tell(frame));
        }

        let mut stdout = BufReader::new(stdout).split(b'\n');
        while let Ok(Some(line)) = stdout.next_segment().await {
            if let Ok(frame) = ompkit_protocol::json::parse(&line) {
                self.hear(frame, &replies);
            }
        }
        self.link.borrow_mut().lines = None;
        let status = sidecar.wait().await?;
        let complaint = complaint.await??;
        Ok(match String::from_utf8_lossy(&complaint).trim() {
            "" => status.to_string(),
            said => format!("{status}: {said}"),
        })
    }

    fn hear(self: &Rc<Self>, frame: ToHost, replies: &mpsc::WeakUnboundedSender<String>) {
        match frame {
            ToHost::Listening { inode } => {
                self.link.borrow_mut().inode = Some(inode);
                if self.phase() == Phase::Starting {
                    self.set_phase(Phase::Listening);
                }
            }
            ToHost::Failed { message } => {
                self.warn(&format!("Noli bridge: {message}"));
                self.set_phase(Phase::Ending);
            }
            ToHost::Warn { text } => self.warn(&text),
            ToHost::Call {
                call,
                session_id,
                op,
            } => {
                let (host, replies) = (Rc::clone(self), replies.clone());
                start(async move {
                    let outcome = host.call(&session_id, op).await;
                    // The sidecar that asked may have died, and its successor numbers calls afresh.
                    send(
                        replies.upgrade().as_ref(),
                        &FromHost::Reply { call, outcome },
                    );
                });
            }
        }
    }

    pub(super) fn tell(&self, frame: &FromHost) {
        send(self.link.borrow().lines.as_ref(), frame);
    }

    pub(super) fn adopt(&self) {
        self.tell(&FromHost::Adopt {
            session_id: self.session_id(),
            root: self.root().map(|root| root.to_string_lossy().into()),
            probe: self.probe(),
            rows: if self.sees_registry() {
                self.registry.borrow().rows()
            } else {
                Vec::new()
            },
        });
    }

    /// Stands for omp's log.
    pub(super) fn log(&self) -> PathBuf {
        self.world
            .home
            .join(format!("logs/omp.{}.log", process::id()))
    }

    fn warn(&self, text: &str) {
        let entry = json!({"timestamp": self.world.clock.iso(), "level": "warn", "pid": process::id(), "message": text});
        // The warning goes two other ways if the log cannot be written.
        let _ = fs::create_dir_all(self.log().with_file_name(""))
            .and_then(|()| append_line(&self.log(), &entry.to_string()));
        say(text);
        self.ui(json!({"method": "notify", "message": text, "notifyType": "warning"}));
    }
}

fn send(lines: Option<&mpsc::UnboundedSender<String>>, frame: &FromHost) {
    if let Some(lines) = lines {
        // A sidecar that has died is noticed at the end of its stdout.
        let _ = lines.send(format!("{}\n", json!(frame)));
    }
}
