//! What one process of the fake knows from its start: its scenario, release, flags and places.

use std::cell::{Cell, LazyCell, RefCell};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Display;
use std::path::{self, Path, PathBuf};
use std::rc::Rc;

use ompkit_protocol::process::needs_unix;
use tokio::sync::Notify;

use crate::omp::cli::Args;
use crate::omp::config::{Config, Toggles, is_configured};
use crate::omp::engine::tools::FileHistory;
use crate::omp::extension::sidecar_of;
use crate::omp::first_model;
use crate::omp::pace::Pace;
use crate::omp::surroundings::Surroundings;
use crate::shared::catalogue::moment::Moment;
use crate::shared::clock::{Clock, fingerprint};
use crate::shared::exit::{EarlyExit, not_modelled};
use crate::shared::gates::Gates;
use crate::shared::host_script::{HostScript, Point};
use crate::shared::json::Json;
use crate::shared::origin::omp_variable;
use crate::shared::os::{SHARED_TEMP_FOLDERS, variable};
use crate::shared::release::Release;
use crate::shared::scenario::{Fault, Model, Scenario};
use crate::shared::workspace::Workspaces;

/// What omp would throw, as its message.
pub(crate) type Thrown = String;

pub(crate) struct World {
    pub(crate) scenario: Scenario,
    /// The scenario's faults with those of `FAKE_OMP_FAULT`.
    pub(crate) fault: Fault,
    /// The scenario's `[host]` table, which a test may replace while the fake runs.
    pub(crate) host: RefCell<HostScript>,
    pub(crate) release: Release,
    pub(crate) args: Args,
    pub(crate) cwd: PathBuf,
    /// Stands for `~/.omp`.
    pub(crate) home: PathBuf,
    /// Stands for `~/.omp/agent`, unless omp's flags or variables name another.
    pub(crate) agent_folder: PathBuf,
    pub(crate) workspaces: LazyCell<Workspaces>,
    pub(crate) file_history: FileHistory,
    pub(crate) gates: Gates,
    pub(crate) clock: Clock,
    /// The model that the launch named, and the one with which an agent begins now.
    models: (Model, RefCell<Rc<Model>>),
    /// Which launch of the scenario this is, once it has asked the model.
    launch: Cell<Option<u32>>,
    pub(crate) toggles: Cell<Toggles>,
    pub(crate) pace: Pace,
    pub(crate) surroundings: Surroundings,
    /// The layers of omp's settings, the one that wins last.
    configuration: Vec<Json>,
    broken: Cell<bool>,
    /// The number in the ids of the latest reply, to any agent.
    reply_number: Cell<u64>,
    task_folders: RefCell<BTreeSet<PathBuf>>,
    refusal: Notify,
}

impl World {
    pub(crate) fn new(args: Args, release: Release) -> Result<Self, EarlyExit> {
        let name = variable("FAKE_OMP_SCENARIO").unwrap_or_else(|| "plain".into());
        let mut scenario = Scenario::find(name).map_err(EarlyExit::fake)?;
        let home = variable("FAKE_OMP_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(omp_variable("PI_CONFIG_DIR")?)))
            .or_else(|| Some(dirs::cache_dir()?.join("fake-omp")))
            .and_then(|home| path::absolute(home).ok())
            .ok_or_else(|| {
                EarlyExit::fake("there is no cache folder for sessions; set FAKE_OMP_HOME")
            })?;
        let cwd = args.cwd.clone().or_else(|| instead_of_home(&args));
        let cwd = cwd.unwrap_or_else(|| ".".into());
        let cwd = dunce::canonicalize(&cwd).map_err(|error| {
            EarlyExit::omp(format!(
                "Error: Cannot change working directory to {}: {error}",
                cwd.display()
            ))
        })?;
        let agent_folder = agent_folder(&args, &home)?;
        let config = Config::read([&agent_folder, &cwd], &args, &release, &mut scenario)?;
        let model = first_model::of_launch(&args, &scenario, &config.documents, &release)?;
        Ok(Self {
            agent_folder,
            pace: Pace::of_call(),
            toggles: Cell::new(config.toggles),
            surroundings: Surroundings::new(&args, &release, config.unplayed),
            configuration: config.documents,
            fault: faults(&scenario)?,
            host: RefCell::new(scenario.host.clone().unwrap_or_default()),
            workspaces: LazyCell::new(Workspaces::of_call),
            file_history: FileHistory::default(),
            gates: Gates::new(variable("FAKE_OMP_GATES").map(PathBuf::from)),
            clock: Clock::new(seed()?).map_err(EarlyExit::fake)?,
            task_folders: RefCell::default(),
            models: (model.clone(), RefCell::new(model.into())),
            launch: Cell::new(None),
            broken: Cell::new(false),
            reply_number: Cell::new(0),
            refusal: Notify::new(),
            release,
            scenario,
            args,
            cwd,
            home,
        })
    }

    /// The model with which an agent begins.
    pub(crate) fn model(&self) -> Rc<Model> {
        Rc::clone(&self.models.1.borrow())
    }

    pub(crate) fn set_model(&self, model: Rc<Model>) {
        self.models.1.replace(model);
    }

    /// Every model that a client can choose.
    pub(crate) fn models(&self) -> Vec<Model> {
        let mut models = self.scenario.models();
        if !models.contains(&self.models.0) {
            models.insert(0, self.models.0.clone());
        }
        self.scenario.offered_with(models, &self.release)
    }

    /// Which launch of the scenario this is. The first call counts it.
    pub(crate) fn launch(&self) -> Result<u32, String> {
        // In the default home the count would go on from one test run to the next.
        let home = variable("FAKE_OMP_HOME").map(|_| self.home.as_path());
        self.scenario.launch_number(&self.launch, home)
    }

    /// For the ids of the next reply. No two replies of a process, or of a thread, share one.
    pub(crate) fn next_reply_number(&self, at_least: u64) -> u64 {
        self.reply_number
            .set(at_least.max(self.reply_number.get() + 1));
        self.reply_number.get()
    }

    /// Says on stderr that the scenario cannot be played on, and returns the same words.
    pub(crate) fn complain(&self, problem: impl Display) -> String {
        let exit = EarlyExit::fake(problem);
        exit.tell();
        self.broken.set(true);
        exit.message
    }

    /// Names something that the fake does not model, and ends the process with exit 2. It never
    /// returns, so nothing is invented in its place.
    pub(crate) async fn refuse<T>(&self, what: impl Display) -> T {
        self.stop(not_modelled(what)).await
    }

    /// Like [`Self::refuse`], for a problem that is already worded.
    pub(crate) async fn stop<T>(&self, problem: impl Display) -> T {
        if !self.broken() {
            self.complain(problem);
        }
        self.refusal.notify_one();
        std::future::pending().await
    }

    /// Refuses a session in which something matters from the start that the fake does not play.
    pub(crate) fn admit(&self) -> Result<(), EarlyExit> {
        for (folder, prefix) in [
            (&self.agent_folder, "~/.omp/agent/"),
            (&self.home.join("plugins"), "~/.omp/plugins/"),
        ] {
            self.surroundings
                .look_in(folder, prefix, &self.args, &self.release);
        }
        self.enter(&self.cwd)
            .map_or(Ok(()), |what| Err(EarlyExit::fake(not_modelled(what))))
    }

    /// Names what keeps a session of another folder from going on there. omp then reads that project's
    /// settings in place of these, which the fake has settled by now.
    pub(crate) fn move_to(&self, project: &Path) -> Option<String> {
        if !project.is_dir() {
            None
        } else if is_configured(project) || is_configured(&self.cwd) {
            Some("resuming a session of another folder, when either folder has `.omp`,".into())
        } else {
            self.enter(project)
        }
    }

    /// Takes in a project's files, and names what keeps a session from starting there.
    pub(crate) fn enter(&self, project: &Path) -> Option<String> {
        let surroundings = &self.surroundings;
        surroundings.look_in(project, "", &self.args, &self.release);
        let extension = || {
            let named = self.args.extensions.iter().find(|it| !self.is_bridge(it));
            let named = named.map(|path| format!("the extension {}", path.display()));
            let what = named.or_else(|| surroundings.unplayed_at(Moment::Extension))?;
            let is_ignored = self.scenario.settings.ignore_extensions
                || variable("FAKE_OMP_IGNORE_EXTENSIONS").is_some();
            let advice = "which `settings.ignore_extensions = true` would pass over";
            (!is_ignored).then(|| format!("{what}, {advice},"))
        };
        surroundings.unplayed_at(Moment::Start).or_else(extension)
    }

    /// Whether an extension on the command line is the bridge's, which the fake plays.
    pub(crate) fn is_bridge(&self, extension: &Path) -> bool {
        sidecar_of(&self.cwd.join(extension)).is_some()
    }

    /// Refuses if a flag, variable, setting or file that the fake does not play would matter now.
    pub(crate) async fn refuse_at(&self, moment: Moment<'_>) {
        if let Some(what) = self.surroundings.unplayed_at(moment) {
            self.refuse(what).await
        }
    }

    pub(crate) fn configuration(&self) -> &[Json] {
        &self.configuration
    }

    pub(crate) fn toggle(&self, change: impl FnOnce(&mut Toggles)) {
        let mut toggles = self.toggles.get();
        change(&mut toggles);
        self.toggles.set(toggles);
    }

    /// Waits until something has been refused.
    pub(crate) async fn refused(&self) {
        self.refusal.notified().await;
    }

    /// Where the children of a session that is not saved are kept until omp ends. It need not exist yet.
    pub(crate) fn task_folder(&self, session_id: &str) -> PathBuf {
        // Under one seed, only the home tells two fakes apart.
        let mark = fingerprint(&format!("{} {session_id}", self.home.display()));
        let folder = std::env::temp_dir().join(format!("omp-task-{mark:016x}"));
        self.task_folders.borrow_mut().insert(folder.clone());
        folder
    }

    pub(crate) fn remove_task_folders(&self) {
        for folder in self.task_folders.take() {
            let _ = std::fs::remove_dir_all(folder);
        }
    }

    /// Whether there has been a complaint, after which no exit code may look like success.
    pub(crate) fn broken(&self) -> bool {
        self.broken.get()
    }

    /// Waits until the gate is open. An error has already been printed on stderr.
    pub(crate) async fn pass_gate(&self, name: &str) -> Result<(), Thrown> {
        let passed = self.gates.pass(name).await;
        passed.map_err(|problem| self.complain(problem))
    }

    /// Passes a named point, where the `[host]` table may make omp wait or throw.
    pub(crate) async fn pass(&self, point: Point) -> Result<(), Thrown> {
        if self.host.borrow().hold.contains(&point) {
            self.pass_gate(&point.gate()).await?;
        }
        if self.host.borrow().throw.contains(&point) {
            return Err(format!("scripted failure at {}", point.gate()));
        }
        Ok(())
    }
}

/// A profile has a folder of its own, whatever `PI_CODING_AGENT_DIR` says.
fn agent_folder(args: &Args, home: &Path) -> Result<PathBuf, EarlyExit> {
    let by_variable = || omp_variable("OMP_PROFILE").or_else(|| omp_variable("PI_PROFILE"));
    let by_variable = || Some(by_variable()?.to_string_lossy().into());
    let profile = args.profile.clone().or_else(by_variable);
    let profile = profile.as_deref().map(str::trim);
    let Some(name) = profile.filter(|name| !matches!(*name, "" | "default")) else {
        let named = omp_variable("PI_CODING_AGENT_DIR").and_then(|it| path::absolute(it).ok());
        return Ok(named.unwrap_or_else(|| home.join("agent")));
    };
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let has_plain_ends = name.starts_with(is_plain) && !name.ends_with('.');
    if !has_plain_ends || name.len() > 64 || !name.chars().all(|c| is_plain(c) || "._-".contains(c))
    {
        return Err(EarlyExit::omp(format!(
            "Error: Invalid OMP profile \"{name}\"."
        )));
    }
    Ok(home.join("profiles").join(name).join("agent"))
}

/// omp does not work in the home folder itself unless it is told to.
fn instead_of_home(args: &Args) -> Option<PathBuf> {
    let home = dunce::canonicalize(std::env::home_dir()?).ok()?;
    if args.allow_home || dunce::canonicalize(".").ok()? != home {
        return None;
    }
    let mut folders = vec![home.join("tmp")];
    folders.extend(SHARED_TEMP_FOLDERS.iter().map(PathBuf::from));
    folders.push(std::env::temp_dir());
    folders.into_iter().find(|folder| folder.is_dir())
}

/// The release that `FAKE_OMP_VERSION` asks for.
pub(crate) fn release() -> Result<Release, EarlyExit> {
    variable("FAKE_OMP_VERSION").map_or(Ok(Release::default()), |wanted| {
        Release::named(&wanted.to_string_lossy()).map_err(|advice| {
            EarlyExit::fake(format_args!("FAKE_OMP_VERSION is {wanted:?}; {advice}"))
        })
    })
}

fn seed() -> Result<Option<u64>, EarlyExit> {
    let parse = |text: OsString| {
        let problem = format!("FAKE_OMP_SEED is {text:?}; give a whole number");
        let seed = text.to_str().and_then(|text| text.parse().ok());
        seed.ok_or_else(|| EarlyExit::fake(problem))
    };
    variable("FAKE_OMP_SEED").map(parse).transpose()
}

fn faults(scenario: &Scenario) -> Result<Fault, EarlyExit> {
    let fault = Fault::of_call(scenario).map_err(EarlyExit::fake)?;
    match fault.signal {
        Some(_) if cfg!(windows) => Err(EarlyExit::fake(needs_unix("a fault by signal"))),
        _ => Ok(fault),
    }
}
