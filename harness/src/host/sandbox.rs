//! A throwaway home and working directory, a cleared environment and a scripted model. Every
//! target gets both the model and the `FAKE_OMP_*` variables, and uses whichever it understands.

#[cfg(unix)]
mod confinement;
mod dead_end;
mod home;
mod identify;
#[cfg(unix)]
pub(crate) mod private_files;
mod retries;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use fake_omp::shared::argv::CommandLine;
use fake_omp::shared::ledger::{self, Event, Ledger};
use fake_omp::shared::scenario::Scenario;
use fake_omp::shared::workspace::{self, Workspaces};
use serde_json::Value;
use tempfile::TempDir;

use crate::host::driver::{Driver, SharedDriver};
use crate::host::gates::Gates;
pub(crate) use crate::host::gates::appears;
use crate::host::model::{Headers, Model, Positions, Setup};
use crate::host::process::{Process, TimedOut};
use crate::host::staging::{Stage, client_command, with_extension};
use crate::host::target::Target;

#[cfg(unix)]
pub(crate) use confinement::Confinement;
#[cfg(unix)]
pub use confinement::can_confine;
pub(crate) use home::Home;
#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// How old a scenario's files seem. omp shows this as two hours for as long as a check can last.
const FILES_AGE: Duration = Duration::from_mins(121);

/// Its folders are `home`, `work` and `tmp`. They go when it and its processes are dropped.
pub struct Sandbox {
    root: PathBuf,
    environment: Vec<(String, OsString)>,
    pub(crate) limit: Duration,
    pub(crate) gates: Gates,
    home: Home,
    target: Target,
    driver: SharedDriver,
    pub(crate) is_staged: bool,
    folder: Arc<TempDir>,
}

/// What becomes of a scenario's tool calls on real omp.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Calls {
    /// omp carries them out. The commands are ours, and omp is watched untouched.
    Run,
    /// As in a test, where this folder of the sandbox is the workspace.
    Staged { workspace: &'static str },
}

impl Sandbox {
    /// `scenario` is the text of a scenario file, and `limit` the life of each process.
    pub async fn new(target: &Target, scenario: &str, limit: Duration) -> io::Result<Self> {
        Self::with(target, scenario, limit, Calls::Run, mpsc::channel().0).await
    }

    /// `remarks` gets what the model has to say for a report.
    pub(crate) async fn with(
        target: &Target,
        scenario: &str,
        limit: Duration,
        calls: Calls,
        remarks: mpsc::Sender<String>,
    ) -> io::Result<Self> {
        let folder = scratch()?;
        let root = dunce::canonicalize(&folder)?;
        for name in ["work", "gates"] {
            fs::create_dir(root.join(name))?;
        }
        let scenario = write_scenario(&root, scenario)?;
        let gates = Gates::new(root.join("gates"));
        let (is_staged, workspace) = match calls {
            Calls::Run => (false, root.join("work")),
            Calls::Staged { workspace } => (true, root.join(workspace)),
        };
        let (ledger, driver) = (Ledger::at(&root), SharedDriver::default());
        ledger.begin()?;
        let setup = Setup {
            models: scenario.models(),
            gates: Some(gates.clone()),
            home: root.join("home/.omp"),
            // As under `ompkit run`, each session then has its own place in the replies.
            positions: is_staged.then(|| Positions::in_home(&root)),
            stage: is_staged.then(|| Stage::new(&target.version, Workspaces::only(&workspace))),
            driver: driver.clone(),
            tell: Box::new(move |event| match event {
                Event::Remark(remark) => drop(remarks.send(remark)),
                event => ledger.add(None, event),
            }),
        };
        let home = Home::new(&root, target, scenario, setup).await?;
        let mut environment = environment(target, &home, &root)?;
        environment.push((workspace::VARIABLE, workspace.into()));
        Ok(Self {
            environment: environment
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
            driver,
            is_staged,
            folder: Arc::new(folder),
            target: target.clone(),
            root,
            limit,
            gates,
            home,
        })
    }

    /// Plays another scenario from its start, for an omp that may be running already. The settings
    /// and the models stay those of the first.
    pub async fn replace_scenario(&self, scenario: &str) -> io::Result<()> {
        let scenario = write_scenario(&self.root, scenario)?;
        let retries = retries::measure(&self.target, &scenario).await?;
        self.model().replace(scenario, retries);
        Ok(())
    }

    /// A path in the sandbox, with the system's own separators, as omp would print it.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        let name = name.as_ref().to_string_lossy();
        self.root
            .join(name.replace('/', std::path::MAIN_SEPARATOR_STR))
    }

    /// The target, with no arguments.
    pub fn omp(&self) -> Command {
        let mut omp = self.command(&self.target.program);
        omp.args((self.target.program == self.target.ompkit).then_some("fake-omp"));
        omp
    }

    /// The target with these arguments, and with staging if the sandbox has that.
    pub(crate) fn launch(&self, argv: &[impl AsRef<OsStr>]) -> io::Result<Command> {
        let mut argv: Vec<OsString> = argv.iter().map(Into::into).collect();
        let (version, model) = (&self.target.version, self.model());
        *self.driver.lock() = Driver::launching(&CommandLine::of_version(&argv, version));
        if self.is_staged && !self.target.fake {
            let (folder, address) = (self.path("stager"), model.addresses()[0]);
            argv = with_extension(&argv, version, &model.scenario(), &folder, address)?;
        }
        let mut omp = self.omp();
        omp.args(argv);
        Ok(omp)
    }

    /// Gives a process in print mode its prompt.
    pub(crate) fn prompt(&self, process: &mut Process, text: &str) {
        self.driver.lock().prompts.push(text.into());
        process.send(text);
        process.close_stdin();
    }

    /// What an RPC client is to send for this command of `bash`, as `ompkit run` would change it.
    pub(crate) fn client_command(&self, command: &str) -> Result<String, String> {
        if self.is_staged && !self.target.fake {
            return client_command(&self.model().scenario(), command);
        }
        Ok(command.into())
    }

    /// Gives every program a variable, unless the sandbox has set it.
    pub(crate) fn set_default(&mut self, name: &str, value: &str) {
        self.environment.insert(0, (name.into(), value.into()));
    }

    /// Sets one top-level key of omp's settings.
    pub(crate) fn configure(&self, key: &str, value: Value) -> io::Result<()> {
        let path = self.path("home/.omp/agent/config.yml");
        let mut config: Value = serde_json::from_slice(&fs::read(&path)?)?;
        config[key] = value;
        fs::write(path, config.to_string())
    }

    /// The first reason why the fake or the model could not play the scenario.
    pub(crate) fn unplayed(&self) -> Option<String> {
        match Ledger::at(&self.root).refusals() {
            Ok(refusals) => refusals.into_iter().next().map(|(_, why)| why),
            Err(torn) => Some(torn.to_string()),
        }
    }

    /// Leaves what could not be played so far out of [`unplayed`](Self::unplayed).
    pub(crate) fn forget_unplayed(&self) -> io::Result<()> {
        Ledger::at(&self.root).begin()
    }

    /// Takes note of a command of RPC or ACP that a client is about to send.
    pub(crate) fn hear(&self, command: &Value) {
        self.driver.lock().hear(command);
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
        self.model().serve(process.stdout());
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
        &self.home.model
    }

    /// The body of every request that the model has had. A fake makes none.
    pub(crate) fn requests(&self) -> Vec<Value> {
        self.model().requests()
    }

    /// The headers of those requests, by their names in lower case.
    pub fn request_headers(&self) -> Vec<Headers> {
        self.model().request_headers()
    }
}

/// Writes the scenario where the fake reads it, and its `[files]` into `work`.
fn write_scenario(root: &Path, text: &str) -> io::Result<Scenario> {
    let scenario = Scenario::parse("scenario", text).map_err(io::Error::other)?;
    for (path, content) in &scenario.files {
        let path = root.join("work").join(path);
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        fs::write(path, content)?;
    }
    // `glob` and a folder's listing go by the times of files, so all get the same one.
    let time = SystemTime::now() - FILES_AGE;
    for name in scenario.files.keys() {
        let name: &Path = name.as_ref();
        for path in name.ancestors().map(|it| root.join("work").join(it)) {
            // Windows opens no folder in this way.
            if cfg!(unix) || path.is_file() {
                let mut open = fs::File::options();
                open.read(true)
                    .write(path.is_file())
                    .open(path)?
                    .set_modified(time)?;
            }
        }
    }
    fs::write(root.join("scenario.toml"), text)?;
    Ok(scenario)
}

fn environment<'a>(
    target: &Target,
    home: &'a Home,
    root: &Path,
) -> io::Result<Vec<(&'a str, OsString)>> {
    let inside = |name: &str| root.join(name).into_os_string();
    let search_path = std::env::join_paths(&target.path).map_err(io::Error::other)?;
    let mut environment = home.variables(None);
    environment.extend(system_variables(root));
    environment.extend([
        ("PATH", search_path),
        ("FAKE_OMP_SCENARIO", inside("scenario.toml")),
        ("FAKE_OMP_HOME", root.join("home").join(".omp").into()),
        ("FAKE_OMP_JOURNAL", inside("journal.jsonl")),
        ("FAKE_OMP_GATES", inside("gates")),
        (ledger::RUN_VARIABLE, root.into()),
    ]);
    if let Some(profile) = &target.profile {
        environment.push(("FAKE_OMP_VERSION", profile.into()));
    }
    Ok(environment)
}
