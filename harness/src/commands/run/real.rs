//! One call of real omp, on a scripted model and in a home that are both its own.
//!
//! Calls that share a `FAKE_OMP_HOME` may bring different scenarios at the same moment, so omp's
//! settings cannot be kept there. What should last, such as sessions, is linked from there.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use fake_omp::shared::argv::CommandLine;
use fake_omp::shared::journal::{self, Journal};
use fake_omp::shared::ledger::{self, Event, Player};
use fake_omp::shared::origin::{self, KEEP_VARIABLE};
use fake_omp::shared::scenario::Scenario;
use fake_omp::shared::workspace::Workspaces;
use serde_json::json;
use signal_hook::consts::SIGWINCH;

use super::call::{COULD_NOT_RUN, say};
use super::environment::{ALLOW_HOSTS, Environment};
use super::input::Input;
use super::outcome::Outcome;
use super::project_omp::{MISSING_OVERLAY, OVERLAYS};
use super::users_home::UsersHome;
use super::{FAKE_ONLY, Settings, dotenv, models};
use crate::commands::record::{self, Ending, StdinListener};
use crate::host::driver::{Driver, SharedDriver};
use crate::host::model::{Positions, Setup};
use crate::host::sandbox::{Confinement, Gates, Home, link};
use crate::host::staging::{Stage, with_extension};
use crate::host::target::Target;

const AGENT: &str = "home/.omp/agent";

/// What omp is told that `.omp` is called, where that name would lead it to the user's own.
const OTHER_CONFIG_NAME: &str = ".omp-run";

/// What omp writes for a later call to find. `blobs` holds the images of sessions.
const LASTING: [&str; 2] = ["sessions", "blobs"];

/// Entries of an agent folder, by the start of their names, that could hold a key or name a provider.
const NEVER_LINKED: [&str; 5] = ["config.", "models.", "agent.db", "auth.", ".env"];

struct Call<'a> {
    settings: &'a Settings,
    target: &'a Target,
    line: CommandLine,
    environment: Environment,
    /// The folder in which omp works.
    cwd: PathBuf,
    users_home: Option<UsersHome>,
    workspaces: Workspaces,
    driver: SharedDriver,
    outcome: Outcome,
    journal: Arc<Journal>,
}

pub(super) fn play(settings: &Settings, target: &Target, args: &[OsString]) -> io::Result<Ending> {
    origin::end_with_owner();
    let line = CommandLine::of_version(args, &target.version);
    let environment = Environment::of_process().without_the_users();
    journal::create().map_err(io::Error::other)?;
    let cwd = env::current_dir()?.join(line.value("cwd").unwrap_or_default());
    let call = Call {
        journal: Arc::new(Journal::new(&line, None)),
        users_home: (settings.home.as_ref()).and_then(|home| UsersHome::new(home, &cwd)),
        workspaces: Workspaces::of_call(),
        driver: SharedDriver::default(),
        outcome: Outcome::default(),
        settings,
        target,
        line,
        environment,
        cwd,
    };
    *call.driver.lock() = Driver::launching(&call.line);
    let ending = call.play(args);
    // A call that ended before it read stdin has its line too.
    call.journal.write(None).map_err(io::Error::other)?;
    ending
}

impl Call<'_> {
    fn play(&self, args: &[OsString]) -> io::Result<Ending> {
        let name = self.environment.get("FAKE_OMP_SCENARIO");
        let scenario =
            Scenario::find(name.unwrap_or("plain".as_ref())).map_err(io::Error::other)?;
        if let Some(why) = self.fake_only(&scenario) {
            let note = format!("skipped: only the fake can play {why}");
            say(&note);
            self.journal.skip(&note);
            ledger::note(Event::Skipped(note));
            return Ok(Ending::Code(FAKE_ONLY));
        }
        let (shared_home, shared_agent) = self.shared_folders()?;
        let calls = self.settings.private.join("calls");
        fs::create_dir_all(&calls)?;
        let root = tempfile::Builder::new()
            .prefix("")
            .tempdir_in(calls)?
            .keep();
        let setup = self.model_setup(&scenario, shared_home)?;
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let ending = runtime.enable_all().build()?.block_on(async {
            let home = Home::new(&root, self.target, scenario.clone(), setup).await?;
            self.link_shared(&shared_agent, &root)?;
            let command = self.command(&home, &root, &scenario, args)?;
            self.run(command, &home, scenario).await
        });
        clear_all_but_links(&root, &shared_agent);
        Ok(match ending? {
            Ending::Code(_) if self.outcome.is_unplayed() => Ending::Code(COULD_NOT_RUN),
            ending => ending,
        })
    }

    async fn run(&self, command: Command, home: &Home, scenario: Scenario) -> io::Result<Ending> {
        let confinement = self.confinement(home);
        let exposure = (self.users_home.as_ref()).and_then(|it| it.exposure(&confinement.hidden));
        let exposure = exposure.filter(|_| self.line.runs_a_session());
        let listener = self.listener(scenario);
        // On a thread of its own, which the confinement does not leave.
        let running = tokio::task::spawn_blocking(move || {
            if let (false, Some(exposure)) = (confinement.apply_to_thread()?, exposure) {
                return Err(exposure);
            }
            ledger::note(Event::Call(Player::Real));
            let mut was_signalled = false;
            let heard = |signal| was_signalled |= signal != SIGWINCH;
            record::unrecorded(command, listener, heard).map(|ending| (ending, was_signalled))
        });
        let (ending, was_signalled) = running.await??;
        let (recognised, others) = home.model.request_counts();
        // An omp that refuses its arguments, as the fake would, fails before it asks anything.
        let has_got_far = ending == Ending::Code(0) || others > 0;
        if recognised == 0 && has_got_far && !was_signalled && self.driver.lock().has_prompted() {
            self.outcome.refuse(format!(
                "{} was prompted, and the scripted model recognised no request of that conversation \
                 (it had {others} of other kinds), so the scenario was not played",
                self.target.label
            ));
        }
        Ok(ending)
    }

    fn confinement(&self, home: &Home) -> Confinement {
        let ours = home
            .model
            .addresses()
            .iter()
            .copied()
            .chain([home.dead_end()]);
        let is_closed = self.environment.get(ALLOW_HOSTS).is_none();
        let hide = |users: &UsersHome| users.hide(self.target, &self.settings.private);
        Confinement {
            ports: is_closed.then(|| ours.map(|address| address.port()).collect()),
            ..self.users_home.as_ref().map(hide).unwrap_or_default()
        }
    }

    /// What this call asks for that real omp cannot be made to do.
    fn fake_only(&self, scenario: &Scenario) -> Option<String> {
        let variable = |name: &str| Some((name.to_owned(), self.environment.get(name)?));
        let is_other = |(_, version): &(String, &OsStr)| {
            *version != "latest" && *version != self.target.version.as_str()
        };
        let asked = (variable("FAKE_OMP_FAULT").or_else(|| variable("FAKE_OMP_REPLAY")))
            .or_else(|| variable("FAKE_OMP_VERSION").filter(is_other));
        match asked {
            Some((name, value)) => Some(format!("{name}={}", value.display())),
            None => (scenario.fake_only())
                .then(|| format!("scenario {}, which has [fault] or [host]", scenario.name)),
        }
    }

    /// What stands for `~/.omp` and for `~/.omp/agent` across calls.
    fn shared_folders(&self) -> io::Result<(PathBuf, PathBuf)> {
        let path = |name| self.environment.get(name).map(std::path::absolute);
        let home = path("FAKE_OMP_HOME").unwrap_or(Ok(self.settings.private.join("home")))?;
        let agent = path("PI_CODING_AGENT_DIR").unwrap_or(Ok(home.join("agent")))?;
        if let Some(users_home) = &self.users_home {
            users_home.refuse_if_named(&self.line, [&home, &agent])?;
        }
        let folders = LASTING.map(|name| agent.join(name));
        for folder in folders.iter().chain([&home]) {
            fs::create_dir_all(folder).map_err(|error| {
                io::Error::other(format!("cannot make {}: {error}", folder.display()))
            })?;
        }
        Ok((home, agent))
    }

    fn model_setup(&self, scenario: &Scenario, home: PathBuf) -> io::Result<Setup> {
        let (gates, outcome) = (self.environment.get("FAKE_OMP_GATES"), self.outcome.clone());
        Ok(Setup {
            models: models::served(scenario, &self.line, &home)?,
            gates: gates.map(|folder| Gates::new(folder.into())),
            positions: Some(Positions::in_home(&home)),
            home,
            stage: Some(Stage::new(&self.target.version, self.workspaces.clone())),
            driver: self.driver.clone(),
            tell: Box::new(move |event| outcome.tell(event)),
        })
    }

    /// Gives omp the sessions, and whatever else a test has put there, such as agent definitions.
    fn link_shared(&self, shared_agent: &Path, root: &Path) -> io::Result<()> {
        let agent = root.join(AGENT);
        for entry in fs::read_dir(shared_agent)? {
            let name = entry?.file_name();
            let text = name.to_string_lossy();
            if !NEVER_LINKED.iter().any(|start| text.starts_with(start)) {
                link(shared_agent.join(&name), agent.join(name))?;
            }
        }
        // A profile has an agent folder of its own. omp refuses a name that is not plain.
        let is_plain = |name: &&str| Path::new(name).file_name() == Some(name.as_ref());
        if let Some(name) = self.line.value("profile").filter(is_plain) {
            let profile = root.join("home/.omp/profiles").join(name);
            fs::create_dir_all(&profile)?;
            link(agent, profile.join("agent"))?;
        }
        Ok(())
    }

    fn command(
        &self,
        home: &Home,
        root: &Path,
        scenario: &Scenario,
        args: &[OsString],
    ) -> io::Result<Command> {
        let allowed = self.environment.get(ALLOW_HOSTS);
        let allowed = allowed.map(|hosts| hosts.to_string_lossy().into());
        // npm puts `bun` beside `omp`. The run's own PATH comes last, for a driver that clears it.
        let beside = (self.target.program.parent()).filter(|it| it.join("bun").exists());
        let own = self
            .environment
            .get("PATH")
            .into_iter()
            .flat_map(env::split_paths);
        let folders =
            (beside.map(Path::to_owned).into_iter().chain(own)).chain(self.target.path.clone());
        let (version, model) = (&self.target.version, home.model.addresses()[0]);
        let mut command = Command::new(&self.target.program);
        command
            .args(with_extension(
                args,
                version,
                scenario,
                &root.join("stager"),
                model,
            )?)
            .env_clear()
            .envs(self.dotenv_overrides(home)?)
            .envs(self.passed_variables(root, scenario)?.iter())
            .envs(home.variables(allowed))
            // Also so that a project's `.env` cannot set it.
            .env("PI_CODING_AGENT_DIR", root.join(AGENT))
            .env("PATH", env::join_paths(folders).map_err(io::Error::other)?);
        if (self.users_home.iter()).any(UsersHome::has_nearest_omp_folder) {
            link(".omp", root.join("home").join(OTHER_CONFIG_NAME))?;
            command.env("PI_CONFIG_DIR", OTHER_CONFIG_NAME);
        }
        Ok(command)
    }

    /// Bun reads the files of the folder in which it starts, and omp those of `--cwd` as well.
    fn dotenv_overrides(&self, home: &Home) -> io::Result<Vec<(String, OsString)>> {
        let proxy = format!("http://{}", home.dead_end());
        let keep = self.environment.get(KEEP_VARIABLE).unwrap_or_default();
        let mut overrides = dotenv::overrides(&env::current_dir()?, &proxy, keep)?;
        if self.line.has(&["cwd"]) {
            overrides.extend(dotenv::overrides(&self.cwd, &proxy, keep)?);
        }
        Ok(overrides)
    }

    /// What the test and the driver have set, as far as omp may have it.
    fn passed_variables(&self, root: &Path, scenario: &Scenario) -> io::Result<Environment> {
        let mut passed = self.environment.clone();
        let forbidden = self.settings.home.as_ref().map(|home| home.join(".omp"));
        let dropped = passed.confine(forbidden.as_deref());
        if !dropped.is_empty() {
            self.outcome.tell(Event::Remark(format!(
                "kept from omp, as a provider's key or a way out of the sandbox: {}",
                dropped.join(", ")
            )));
        }
        let given = passed.get(OVERLAYS).into_iter().flat_map(env::split_paths);
        let mut overlays: Vec<PathBuf> =
            given.filter(|it| !it.ends_with(MISSING_OVERLAY)).collect();
        let starts_servers =
            (scenario.settings.project_mcp).unwrap_or_else(|| self.workspaces.include(&self.cwd));
        // An overlay, because the project's own settings would win over those in the home.
        if !starts_servers && self.line.runs_a_session() {
            let overlay = root.join("overlay.yml");
            fs::write(
                &overlay,
                json!({"mcp": {"enableProjectConfig": false}}).to_string(),
            )?;
            overlays.insert(0, overlay);
        }
        passed.remove(OVERLAYS);
        if !overlays.is_empty() {
            passed.set(
                OVERLAYS,
                env::join_paths(overlays).map_err(io::Error::other)?,
            );
        }
        Ok(passed)
    }

    /// With nothing to hear on it, omp gets the caller's stdin itself. Only in print mode does the
    /// journal's line wait for the prompt.
    fn listener(&self, scenario: Scenario) -> Option<StdinListener> {
        let is_print = self.line.mode.is_print();
        let is_heard = self.line.runs_a_session() && !(is_print && io::stdin().is_terminal());
        if !(is_print && is_heard) {
            self.outcome.refuse_if_failed(self.journal.write(None));
        }
        let mut input = Input {
            mode: self.line.mode,
            scenario,
            driver: self.driver.clone(),
            journal: Arc::clone(&self.journal),
            outcome: self.outcome.clone(),
            pending: Vec::new(),
        };
        is_heard.then(|| Box::new(move |chunk: Option<&[u8]>| input.pass(chunk)) as StdinListener)
    }
}

/// omp leaves megabytes in its home. The links stay, since a session's path that it printed leads
/// through them.
fn clear_all_but_links(root: &Path, shared_agent: &Path) {
    // What cannot be removed now goes with the stand-in's folder.
    let _ = fs::remove_dir_all(root);
    let _ = fs::create_dir_all(root.join(AGENT));
    for name in LASTING {
        let _ = link(shared_agent.join(name), root.join(AGENT).join(name));
    }
}
