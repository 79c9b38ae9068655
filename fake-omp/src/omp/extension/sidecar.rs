//! Starts and restarts the sidecar as the extension does, and passes on its warnings.

use std::cell::{Cell, RefCell};
use std::path::Path;
use std::process::{self, Stdio};
use std::rc::Rc;
use std::time::Duration;
use std::{fs, io};

use ompkit_protocol::bridge::{DIR_VARIABLE, TOKEN_FILE_VARIABLE, TOKEN_VARIABLE};
use ompkit_protocol::link::{FromHost, Init, RESTARTS, ToHost, VERSION};
use ompkit_protocol::text::decode;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_local;
use tokio::time::timeout;

use super::{Extension, token};
use crate::omp::engine::start;
use crate::shared::json;
use crate::shared::os::{self, variable};

/// How long the first reply waits for the socket.
const START_TIME: Duration = Duration::from_secs(3);
/// How long the exit waits for the sidecar to remove its socket.
const STOP_TIME: Duration = Duration::from_secs(2);

#[derive(Default, Clone, Copy, PartialEq)]
enum Stage {
    /// There is no sidecar, and none will come.
    #[default]
    Off,
    Starting,
    Listening,
    /// The sidecar is about to exit, and is not to be restarted.
    Ending,
}

#[derive(Default)]
pub(super) struct Link {
    stage: watch::Sender<Stage>,
    pid: Cell<Option<u32>>,
    /// Lines for its stdin, which closes when this is dropped.
    lines: RefCell<Option<mpsc::UnboundedSender<String>>>,
    inode: RefCell<Option<String>>,
}

impl Link {
    pub(super) fn tell(&self, frame: &FromHost) {
        send(self.lines.borrow().as_ref(), frame);
    }

    async fn until(&self, is_so: impl Fn(Stage) -> bool) {
        let _ = self.stage.subscribe().wait_for(|&stage| is_so(stage)).await;
    }
}

/// The sidecar's argv, if `-e` names the bridge's package, a file in it, or its `src/index.ts`.
pub(crate) fn sidecar_of(extension: &Path) -> Option<Vec<String>> {
    let depth = if extension.metadata().ok()?.is_dir() {
        0
    } else {
        1 + usize::from(extension.ends_with("src/index.ts"))
    };
    let folder = extension.ancestors().nth(depth)?;
    let package: Value =
        serde_json::from_str(&decode(&fs::read(folder.join("package.json")).ok()?)).ok()?;
    let argv: Vec<String> =
        serde_json::from_value(package["noliBridge"]["sidecar"].clone()).ok()?;
    (!argv.is_empty()).then_some(argv)
}

impl Extension {
    /// Starts the sidecar, if `-e` names the bridge and the environment asks for it.
    pub(crate) async fn start(self: &Rc<Self>) {
        let mut extensions = self.world.args.extensions.iter();
        let argv = extensions.find_map(|path| sidecar_of(&self.world.cwd.join(path)));
        let (Some(argv), Some(dir)) = (argv, variable(DIR_VARIABLE)) else {
            return;
        };
        let late = self.world.host.borrow().load_late;
        self.set_stage(Stage::Starting);
        let extension = Rc::clone(self);
        start(async move {
            if !late || extension.loaded_late().await {
                extension.run_extension(&argv, &dir.to_string_lossy()).await;
            }
            extension.link.pid.set(None);
            extension.set_stage(Stage::Off);
        });
        if !late {
            let _ = timeout(START_TIME, self.started()).await;
        }
    }

    /// Waits for the gate `load`. False if omp ends first.
    async fn loaded_late(&self) -> bool {
        tokio::select! {
            biased;
            () = self.link.until(|stage| stage == Stage::Ending) => return false,
            _ = self.world.pass_gate("load") => {}
        }
        // The extension was not there to hear of these spawns.
        self.subagents.registry.forget_announcements();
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
    pub(crate) async fn started(&self) -> bool {
        let is_decided = |stage| matches!(stage, Stage::Off | Stage::Listening);
        self.link.until(is_decided).await;
        self.stage() == Stage::Listening
    }

    pub(crate) fn sidecar_pid(&self) -> Option<u32> {
        self.link.pid.get()
    }

    pub(crate) async fn stop(&self) {
        if self.stage() != Stage::Off {
            self.set_stage(Stage::Ending);
            self.link.lines.take();
            let _ = timeout(STOP_TIME, self.link.until(|stage| stage == Stage::Off)).await;
        }
    }

    fn stage(&self) -> Stage {
        *self.link.stage.borrow()
    }

    fn set_stage(&self, stage: Stage) {
        self.link.stage.send_replace(stage);
    }

    async fn supervise(self: &Rc<Self>, argv: &[String], mut init: Init) {
        for restarts in 0..=RESTARTS {
            self.set_stage(Stage::Starting);
            init.stale_inode = self.link.inode.borrow().clone();
            let problem = match self.run_sidecar(argv, &init).await {
                _ if self.stage() == Stage::Ending => break,
                Ok(status) if restarts < RESTARTS => {
                    let next = restarts + 1;
                    format!("the sidecar ended ({status}); restart {next} of {RESTARTS}")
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
        let mut command = Command::new(&argv[0]);
        os::in_own_group(command.as_std_mut());
        let mut sidecar = command
            .args(&argv[1..])
            .env_remove(TOKEN_VARIABLE)
            .env_remove(TOKEN_FILE_VARIABLE)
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
        self.link.pid.set(sidecar.id());
        self.link.lines.replace(Some(sender));
        self.link.tell(&FromHost::Init(init.clone()));
        self.adopt();
        for announcement in self.subagents.registry.announcements() {
            self.link.tell(&announcement);
        }

        let mut stdout = BufReader::new(stdout).split(b'\n');
        while let Ok(Some(line)) = stdout.next_segment().await {
            if let Ok(frame) = ompkit_protocol::json::parse(&line) {
                self.hear(frame, &replies);
            }
        }
        self.link.lines.take();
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
                self.link.inode.replace(Some(inode));
                if self.stage() == Stage::Starting {
                    self.set_stage(Stage::Listening);
                }
            }
            ToHost::Failed { message } => {
                self.warn(&format!("Noli bridge: {message}"));
                self.set_stage(Stage::Ending);
            }
            ToHost::Warn { text } => self.warn(&text),
            ToHost::Call {
                call,
                session_id,
                op,
            } => {
                let (extension, replies) = (Rc::clone(self), replies.clone());
                start(async move {
                    let outcome = extension.call(&session_id, op).await;
                    // The sidecar that asked may have died, and its successor numbers calls afresh.
                    let reply = FromHost::Reply { call, outcome };
                    send(replies.upgrade().as_ref(), &reply);
                });
            }
        }
    }
}

fn send(lines: Option<&mpsc::UnboundedSender<String>>, frame: &FromHost) {
    if let Some(lines) = lines {
        // A sidecar that has died is noticed at the end of its stdout.
        let _ = lines.send(json::to_string(frame) + "\n");
    }
}
