//! A throwaway home and working directory, a cleared environment and a scripted model. Every
//! target gets both the model and the `FAKE_OMP_*` variables, and uses whichever it understands.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use fake_omp::scenario::Scenario;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::model::Model;
use crate::process::{Process, TimedOut};
use crate::target::Target;

/// Any provider left enabled may fetch its list of models, even with no key (18.2.3).
const PROVIDERS: &str = include_str!("sandbox/providers.txt");

/// A longer TMPDIR, such as macOS's, leaves too little of a socket path's 103 bytes.
const MAX_TMPDIR_BYTES: usize = 32;

/// Its folders are `home`, `work` and `tmp`. They go when it and its processes are dropped.
pub struct Sandbox {
    root: PathBuf,
    program: PathBuf,
    environment: Vec<(&'static str, OsString)>,
    limit: Duration,
    gates: Gates,
    model: Model,
    folder: Arc<TempDir>,
}

impl Sandbox {
    /// `scenario` is the text of a scenario file, and `limit` the life of each process.
    pub async fn new(target: &Target, scenario: &str, limit: Duration) -> io::Result<Self> {
        let parsed = Scenario::parse("scenario", scenario).map_err(io::Error::other)?;
        let folder = scratch()?;
        let root = folder.path().canonicalize()?;
        for name in ["home/.omp/agent", "work", "tmp", "bin", "gates"] {
            fs::create_dir_all(root.join(name))?;
        }
        for (path, content) in &parsed.files {
            let path = root.join("work").join(path);
            fs::create_dir_all(path.parent().unwrap_or(&root))?;
            fs::write(path, content)?;
        }
        fs::write(root.join("scenario.toml"), scenario)?;
        // JSON is YAML too.
        fs::write(
            root.join("home/.omp/agent/config.yml"),
            config(&parsed).to_string(),
        )?;
        let gates = Gates::new(root.join("gates"));
        let model = Model::start(parsed, &target.version, gates.clone()).await?;
        fs::write(
            root.join("home/.omp/agent/models.yml"),
            models(model.url()).to_string(),
        )?;
        // `ompkit` is the fake when it is started under this name.
        let mut program = target.program.clone();
        if program == target.ompkit {
            program = root.join("bin/omp");
            symlink(&target.ompkit, &program)?;
        }
        Ok(Self {
            environment: environment(target, &root)?,
            folder: Arc::new(folder),
            root,
            program,
            limit,
            gates,
            model,
        })
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    /// The target, with no arguments.
    pub fn omp(&self) -> Command {
        self.command(&self.program)
    }

    /// Any program, in `work` and with the sandbox's environment alone.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("work")).env_clear();
        command.envs(self.environment.iter().cloned());
        command
    }

    pub fn spawn(&self, command: Command) -> io::Result<Process> {
        let mut process = Process::spawn(command, self.limit)?;
        process.folder = Some(Arc::clone(&self.folder));
        self.model.serve(process.stdout());
        Ok(process)
    }

    /// Waits until a reply with `hold = name` has reached that gate.
    pub(crate) async fn held(&self, name: &str) -> Result<(), TimedOut> {
        self.gates.held(name, self.limit).await
    }

    /// Opens a gate for good.
    pub(crate) fn release(&self, name: &str) -> io::Result<()> {
        self.gates.release(name)
    }

    pub(crate) fn model(&self) -> &Model {
        &self.model
    }

    /// The body of every request that the model has had. A fake makes none.
    pub(crate) fn requests(&self) -> Vec<Value> {
        self.model.requests()
    }
}

/// Gates are files, so that the model and the fake, which is another process, work alike.
#[derive(Clone)]
pub(crate) struct Gates(PathBuf);

impl Gates {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self(folder)
    }

    /// The side of the reply: says that it has come, and waits.
    pub(crate) async fn pass(&self, name: &str) -> io::Result<()> {
        fs::write(self.0.join(format!("{name}.held")), "")?;
        appears(&self.0.join(format!("{name}.released"))).await;
        Ok(())
    }

    pub(crate) async fn held(&self, name: &str, limit: Duration) -> Result<(), TimedOut> {
        let held = self.0.join(format!("{name}.held"));
        (tokio::time::timeout(limit, appears(&held)).await).map_err(|_| TimedOut(limit))
    }

    pub(crate) fn release(&self, name: &str) -> io::Result<()> {
        fs::write(self.0.join(format!("{name}.released")), "")
    }
}

/// Waits, with no deadline of its own, until there is a file at `path`.
pub(crate) async fn appears(path: &Path) {
    while !path.exists() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

fn scratch() -> io::Result<TempDir> {
    let mut parent = std::env::temp_dir();
    if parent.as_os_str().len() > MAX_TMPDIR_BYTES {
        parent = "/tmp".into();
    }
    let private = fs::Permissions::from_mode(0o700);
    let made = tempfile::Builder::new()
        .prefix("ompkit")
        .permissions(private)
        .tempdir_in(parent);
    made.map_err(|error| io::Error::other(format!("cannot make a sandbox: {error}; see TMPDIR")))
}

fn environment(target: &Target, root: &Path) -> io::Result<Vec<(&'static str, OsString)>> {
    let inside = |name: &str| root.join(name).into_os_string();
    let mut environment = vec![
        ("HOME", inside("home")),
        ("TMPDIR", inside("tmp")),
        (
            "PATH",
            std::env::join_paths(&target.path).map_err(io::Error::other)?,
        ),
        ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ("FAKE_OMP_SCENARIO", inside("scenario.toml")),
        ("FAKE_OMP_HOME", inside("home/.omp")),
        ("FAKE_OMP_JOURNAL", inside("journal.jsonl")),
        ("FAKE_OMP_GATES", inside("gates")),
    ];
    if let Some(profile) = &target.profile {
        environment.push(("FAKE_OMP_VERSION", profile.into()));
    }
    if let Some(cache) = &target.code_cache {
        environment.push(("BUN_RUNTIME_TRANSPILER_CACHE_PATH", cache.into()));
    }
    Ok(environment)
}

/// Settings that keep omp off every address but the model's, and then the scenario's own.
fn config(scenario: &Scenario) -> Value {
    let mut config = json!({
        "startup": {"checkUpdate": false, "setupWizard": false},
        "marketplace": {"autoUpdate": "off"},
        // Otherwise 18.2.3 opens the system's D-Bus socket.
        "power": {"sleepPrevention": "off"},
        "dev": {"autoqa": false},
        "modelRoles": {"default": "mock/m1"},
        "disabledProviders": Vec::from_iter(PROVIDERS.split_whitespace()),
    });
    for (table, settings) in scenario.settings.omp_config() {
        config[table] = settings;
    }
    config
}

fn models(url: &str) -> Value {
    let model = json!({"id": "m1", "contextWindow": 128_000, "maxTokens": 8192});
    json!({"providers": {"mock": {
        "baseUrl": url, "api": "openai-completions", "auth": "none", "models": [model],
    }}})
}
