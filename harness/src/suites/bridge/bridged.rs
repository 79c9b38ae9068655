//! omp with the extension, as Noli starts it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ompkit_protocol::process::needs_unix;
use serde_json::{Value, json};

use super::observer::Observer;
use super::tap;
use crate::alarm::check::Context;
use crate::client::frame::{items, text};
use crate::client::rpc::RpcClient;
use crate::client::{NoPass, Outcome, ensure, expect};
use crate::host::process::{Exit, Output};
use crate::host::sandbox::Sandbox;

/// How long the sidecar has to go once omp has.
const EXIT_GRACE: Duration = Duration::from_secs(5);

/// The definition that every sandbox has besides omp's bundled ones.
const HELPER: &str = "---\nname: helper\ndescription: Helps with the checks\n---\nYou help.\n";

/// A sandbox with the extension written out. omp can be started in it several times.
pub(super) struct BridgeSandbox {
    pub(super) sandbox: Sandbox,
    /// The folder to give `omp -e`.
    pub(super) extension: PathBuf,
    pub(super) token: String,
    tapped: bool,
}

impl BridgeSandbox {
    pub(super) async fn new(cx: &Context, scenario: &str) -> Outcome<Self> {
        if cfg!(windows) {
            return Err(NoPass::skipped(needs_unix("the bridge")));
        }
        let sandbox = cx.sandbox(scenario).await?;
        let agents = sandbox.path("home/.omp/agent/agents");
        fs::create_dir_all(&agents)?;
        fs::write(agents.join("helper.md"), HELPER)?;

        let mut command = sandbox.command(&cx.target.ompkit);
        command.args(["extension", "--out"]);
        command.arg(sandbox.path("extension"));
        let output = sandbox.spawn(command)?.finish().await;
        if output.exit != Ok(Exit::Code(0)) {
            let reason = format!("cannot write the extension: {}", output.stderr);
            return Err(NoPass::could_not_run(reason));
        }
        let random = getrandom::u64().map_err(NoPass::could_not_run)?;
        Ok(Self {
            extension: String::from_utf8_lossy(&output.stdout).trim_end().into(),
            token: format!("secret-{random:016x}"),
            tapped: false,
            sandbox,
        })
    }

    /// Changes the argv from which the extension, and the fake, start the sidecar.
    pub(super) fn replace_sidecar(&self, new: impl FnOnce(&[String]) -> Vec<String>) -> Outcome {
        self.edit_package(|package| {
            let argv = &mut package["noliBridge"]["sidecar"];
            let old: Vec<_> = items(argv)
                .iter()
                .map(|word| text(word).to_owned())
                .collect();
            *argv = json!(new(&old));
        })
    }

    pub(super) fn edit_package(&self, edit: impl FnOnce(&mut Value)) -> Outcome {
        let file = self.extension.join("package.json");
        let mut package =
            serde_json::from_slice(&fs::read(&file)?).map_err(NoPass::could_not_run)?;
        edit(&mut package);
        Ok(fs::write(file, package.to_string())?)
    }

    /// Has each [`BridgedOmp::finish`] observe the host link.
    pub(super) fn tapped(mut self) -> Outcome<Self> {
        self.replace_sidecar(|sidecar| tap::argv(&self.sandbox.path("link"), sidecar))?;
        self.tapped = true;
        Ok(self)
    }

    /// Takes the tap out for the next start.
    pub(super) fn untap(&mut self) -> Outcome {
        self.tapped = false;
        self.replace_sidecar(|tapped| tapped[tap::WORDS..].to_vec())
    }

    /// `NOLI_BRIDGE_DIR`.
    pub(super) fn dir(&self) -> PathBuf {
        self.sandbox.path("bridge")
    }

    /// All that is in the bridge's directory.
    pub(super) fn sockets(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.dir()).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).collect()
    }

    /// omp in RPC mode with the bridge's directory, but with no extension and no token.
    pub(super) fn command(&self) -> Command {
        let mut command = self.sandbox.omp();
        command.args(["--mode", "rpc-ui"]);
        command.env("NOLI_BRIDGE_DIR", self.dir());
        command
    }

    /// Starts omp with `-e` and `NOLI_BRIDGE_TOKEN`.
    pub(super) async fn omp(&self, cx: &Context, args: &[&str]) -> Outcome<RpcClient> {
        let mut command = self.command();
        command.arg("-e").arg(&self.extension).args(args);
        command.env("NOLI_BRIDGE_TOKEN", &self.token);
        self.spawn(cx, command).await
    }

    /// Returns once omp's extensions have started too.
    pub(super) async fn spawn(&self, cx: &Context, command: Command) -> Outcome<RpcClient> {
        let mut omp = RpcClient::start(cx.spawn(&self.sandbox, command)?).await?;
        // `ready` does not wait for extensions, but the first response does (18.2.3).
        let subscribe = json!({"type": "set_subagent_subscription", "level": "progress"});
        omp.call(subscribe).await?;
        Ok(omp)
    }

    /// A connection that has not said `hello`.
    pub(super) async fn connect(&self, cx: &Context, omp: &RpcClient) -> Outcome<Observer> {
        let is_socket = |path: &PathBuf| path.extension().is_some_and(|it| it == "sock");
        loop {
            if let Some(socket) = self.sockets().into_iter().find(is_socket) {
                return Observer::connect(cx, &socket).await;
            }
            // On busy cores the extension may stop waiting for the sidecar before it listens.
            // A warning that another token is used instead does not stop it.
            let warned = omp.frames.iter().find(|frame| {
                frame["notifyType"] == "warning" && !text(&frame["message"]).ends_with("instead")
            });
            if warned.is_some() || omp.has_ended_or_hung(cx) {
                let got = warned.map_or("none", |frame| text(&frame["message"]));
                return Err(NoPass::failed("a socket in NOLI_BRIDGE_DIR", got));
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    }

    /// A connection that has.
    pub(super) async fn client(&self, cx: &Context, omp: &RpcClient) -> Outcome<Observer> {
        let mut client = self.connect(cx, omp).await?;
        let token = json!({"token": self.token});
        client.hello = client.call(cx, "hello", token).await?;
        Ok(client)
    }

    pub(super) async fn start(self, cx: &Context, args: &[&str]) -> Outcome<BridgedOmp> {
        let omp = self.omp(cx, args).await?;
        self.with(cx, omp).await
    }

    /// Connects to an omp that was started in this sandbox.
    pub(super) async fn with(self, cx: &Context, omp: RpcClient) -> Outcome<BridgedOmp> {
        let client = self.client(cx, &omp).await?;
        Ok(BridgedOmp {
            omp,
            client,
            stage: self,
            root: None,
        })
    }
}

/// A running omp and a client of its bridge.
pub(super) struct BridgedOmp {
    pub(super) omp: RpcClient,
    pub(super) client: Observer,
    pub(super) stage: BridgeSandbox,
    root: Option<String>,
}

impl AsMut<RpcClient> for BridgedOmp {
    fn as_mut(&mut self) -> &mut RpcClient {
        &mut self.omp
    }
}

impl BridgedOmp {
    /// An omp in a new sandbox, whose host link is observed.
    pub(super) async fn tapped(cx: &Context, scenario: &str) -> Outcome<Self> {
        let stage = BridgeSandbox::new(cx, scenario).await?;
        stage.tapped()?.start(cx, &[]).await
    }

    pub(super) async fn reconnect(&mut self, cx: &Context) -> Outcome {
        self.client = self.stage.client(cx, &self.omp).await?;
        Ok(())
    }

    /// The file of the first session.
    pub(super) async fn root(&mut self) -> Outcome<String> {
        if self.root.is_none() {
            self.root = Some(text(&self.omp.state().await?["sessionFile"]).into());
        }
        Ok(self.root.clone().unwrap_or_default())
    }

    /// The folder of the first session's children.
    pub(super) async fn artifacts(&mut self) -> Outcome<PathBuf> {
        Ok(Path::new(&self.root().await?).with_extension(""))
    }

    /// Has the agent spawn a child that stops at the gate of its own name, and gives its row.
    pub(super) async fn spawn_held(&mut self, cx: &Context, id: &str) -> Outcome<Value> {
        self.omp.prompt(&format!("Spawn {id}")).await?;
        self.stage.sandbox.held(id).await?;
        let running = json!({"live": true, "streaming": true});
        self.client.row_once(cx, id, running).await
    }

    /// Has the agent spawn a child, and gives its row once it has answered and parked.
    pub(super) async fn spawn_parked(&mut self, cx: &Context, id: &str) -> Outcome<Value> {
        let from = self.omp.frames.len();
        self.omp.prompt(&format!("Spawn {id}")).await?;
        self.omp.child_ended(from, id).await?;
        self.parked(cx, id).await
    }

    pub(super) async fn parked(&mut self, cx: &Context, id: &str) -> Outcome<Value> {
        let parked = json!({"state": "parked", "live": false});
        self.client.row_once(cx, id, parked).await
    }

    /// Runs a bridge turn, in which the child must answer `answer`.
    pub(super) async fn turn(&mut self, cx: &Context, params: Value, answer: &str) -> Outcome {
        let result = self.client.call(cx, "agents.turn", params).await?;
        expect("a turn", &result, json!({"exitCode": 0, "aborted": false}))?;
        let output = serde_json::from_str(text(&result["output"])).unwrap_or(result);
        expect("an output", &output, json!({"answer": answer}))
    }

    /// Kills a child, which the next list must show as terminated.
    pub(super) async fn kill(&mut self, cx: &Context, id: &str, mode: &str) -> Outcome {
        let kill = self.client.call(cx, "agents.kill", json!({"agentId": id}));
        let killed = json!({"killed": true, "mode": mode});
        expect("a kill", &kill.await?, killed)?;
        let gone = json!({"state": "terminated", "live": false});
        super::observer::expect_row(cx, &self.client.row(cx, id).await?, gone)
    }

    /// Requires that nothing of the bridge outlives omp, which has ended.
    pub(super) async fn nothing_left(&mut self, cx: &Context) -> Outcome {
        let left = self.omp.process.survivors(EXIT_GRACE).await.len();
        ensure(left == 0, "no process left", format!("{left} left"))?;
        self.client.closed(cx).await?;
        let left = self.stage.sockets();
        ensure(left.is_empty(), "no socket left", format!("{left:?}"))
    }

    /// Closes stdin and requires a clean end.
    pub(super) async fn finish(&mut self, cx: &Context) -> Outcome<Output> {
        self.root().await?;
        let output = self.omp.finish().await?;
        self.omp.account(cx)?;
        self.nothing_left(cx).await?;
        if self.stage.tapped {
            tap::observe(cx, &self.stage.sandbox.path("link"))?;
        }
        Ok(output)
    }

    /// Goes on with the first session in a new process.
    pub(super) async fn resume(&mut self, cx: &Context, args: &[&str]) -> Outcome {
        let root = self.root().await?;
        // The case before this one may have failed, with its omp running or its socket left.
        let _ = self.omp.finish().await;
        self.omp.gone = true;
        self.omp.process.survivors(EXIT_GRACE).await;
        let _ = fs::remove_dir_all(self.stage.dir());
        let written = Path::new(&root).exists();
        ensure(written, format!("a session file at {root}"), "none")?;
        let args = [&["--resume", &root], args].concat();
        self.omp = self.stage.omp(cx, &args).await?;
        self.reconnect(cx).await
    }
}

/// The reason for each capability or feature that is off.
pub(super) fn disabled(capabilities: &Value) -> BTreeMap<&str, &str> {
    let all = capabilities.as_object().into_iter().flatten();
    all.filter(|(_, state)| state["available"] != true)
        .map(|(name, state)| (name.as_str(), text(&state["reason"])))
        .collect()
}

/// Requires that exactly the capabilities in `off` are off, each for `reason`.
pub(super) fn expect_disabled(capabilities: &Value, off: &[&str], reason: &str) -> Outcome {
    let expected: BTreeMap<_, _> = off.iter().map(|&name| (name, reason)).collect();
    let got = disabled(capabilities);
    let say = |off: &BTreeMap<_, _>| format!("these capabilities off: {off:?}");
    ensure(got == expected, say(&expected), say(&got))
}
