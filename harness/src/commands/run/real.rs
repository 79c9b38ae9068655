//! One call of real omp, on a scripted model and in a home that are both its own.
//!
//! Calls that share a `FAKE_OMP_HOME` may bring different scenarios at the same moment, so omp's
//! settings cannot be kept there. What should last, such as sessions and plugins, is linked from there.

mod command;
mod folders;
mod lasting;

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::{env, fs};

use fake_omp::shared::argv::CommandLine;
use fake_omp::shared::journal::{self, Journal};
use fake_omp::shared::ledger::{self, Event, Player};
use fake_omp::shared::notes::{self, Note};
use fake_omp::shared::origin;
use fake_omp::shared::scenario::Scenario;
use fake_omp::shared::workspace::Workspaces;
use signal_hook::consts::SIGWINCH;

use super::call::{COULD_NOT_RUN, say};
use super::environment::{ALLOW_HOSTS, Environment};
use super::input::StdinRelay;
use super::outcome::UnplayedFlag;
use super::users_home::UsersHome;
use super::{FAKE_ONLY, Settings, models};
use crate::commands::record::{self, Exit, StdinListener};
use crate::host::driver::{Driver, SharedDriver};
use crate::host::gates::Gates;
use crate::host::model::{Positions, Setup};
use crate::host::sandbox::{Confinement, Home};
use crate::host::staging::Stage;
use crate::host::target::Target;
use lasting::Pair;

const AGENT: &str = "home/.omp/agent";

struct RealCall<'a> {
    settings: &'a Settings,
    target: &'a Target,
    line: CommandLine,
    environment: Environment,
    /// The folder in which omp works.
    cwd: PathBuf,
    users_home: Option<UsersHome>,
    workspaces: Workspaces,
    driver: SharedDriver,
    outcome: UnplayedFlag,
    journal: Arc<Journal>,
}

pub(super) fn play(settings: &Settings, target: &Target, args: &[OsString]) -> io::Result<Exit> {
    origin::end_with_owner();
    let line = CommandLine::of_version(args, &target.version);
    let environment = Environment::of_process().without_the_users();
    journal::create().map_err(io::Error::other)?;
    let cwd = env::current_dir()?.join(line.value("cwd").unwrap_or_default());
    let call = RealCall {
        journal: Arc::new(Journal::new(&line, None)),
        users_home: settings
            .home
            .as_ref()
            .and_then(|home| UsersHome::new(home, &cwd)),
        workspaces: Workspaces::of_call(),
        driver: SharedDriver::new(Driver::launching(&line)),
        outcome: UnplayedFlag::default(),
        settings,
        target,
        line,
        environment,
        cwd,
    };
    let ending = call.play(args);
    // A call that ended before it read stdin has its line too.
    call.journal.write(None).map_err(io::Error::other)?;
    ending
}

pub(super) fn scenario(environment: &Environment) -> io::Result<Scenario> {
    let name = environment.get("FAKE_OMP_SCENARIO");
    Scenario::find(name.unwrap_or("plain".as_ref())).map_err(io::Error::other)
}

/// What a call asks for that this release of real omp cannot be made to do.
pub(super) fn fake_only(
    environment: &Environment,
    scenario: &Scenario,
    release: &str,
) -> Option<String> {
    let variable = |name: &str| Some((name.to_owned(), environment.get(name)?));
    let is_other = |(_, version): &(String, &OsStr)| *version != "latest" && *version != release;
    let asked = variable("FAKE_OMP_FAULT")
        .or_else(|| variable("FAKE_OMP_REPLAY"))
        .or_else(|| variable("FAKE_OMP_VERSION").filter(is_other));
    match asked {
        Some((name, value)) => Some(format!("{name}={}", value.display())),
        None => scenario
            .fake_only()
            .then(|| format!("scenario {}, which has [fault] or [host]", scenario.name)),
    }
}

pub(super) fn skip(why: &str, journal: &Journal) -> Exit {
    let note = format!("skipped: only the fake can play {why}");
    say(&note);
    journal.skip(&note);
    ledger::note(Event::Skipped(note));
    Exit::Code(FAKE_ONLY.into())
}

/// `FAKE_OMP_HOME`, and the agent folder that the calls share.
pub(super) fn home_and_agent(
    environment: &Environment,
    settings: &Settings,
) -> io::Result<(PathBuf, PathBuf)> {
    let path = |name| environment.get(name).map(std::path::absolute);
    let home = path("FAKE_OMP_HOME").unwrap_or(Ok(settings.private.join("home")))?;
    let agent = path("PI_CODING_AGENT_DIR").unwrap_or(Ok(home.join("agent")))?;
    Ok((home, agent))
}

impl RealCall<'_> {
    fn play(&self, args: &[OsString]) -> io::Result<Exit> {
        let scenario = scenario(&self.environment)?;
        if let Some(why) = fake_only(&self.environment, &scenario, &self.target.version) {
            return Ok(skip(&why, &self.journal));
        }
        let (shared_home, shared_agent) = self.shared_folders()?;
        let calls = self.settings.private.join("calls");
        fs::create_dir_all(&calls)?;
        let root = tempfile::Builder::new()
            .prefix("")
            .tempdir_in(calls)?
            .keep();
        notes::pass_on(|| Note::Home(root.join("home/.omp")));
        let pairs =
            [(&shared_home, "home/.omp"), (&shared_agent, AGENT)].map(|(shared, own)| Pair {
                shared: shared.clone(),
                own: root.join(own),
            });
        let setup = self.model_setup(&scenario, shared_home)?;
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let ending = runtime.enable_all().build()?.block_on(async {
            let home = Home::new(&root, self.target, scenario.clone(), setup).await?;
            self.link_shared(&pairs, &root)?;
            let settings = pairs[1].merge_settings(&scenario)?;
            let command = self.command(&home, &root, &scenario, args)?;
            let ending = self.run(command, &home, scenario).await?;
            // omp's daemon ends with the home, and writes nothing more.
            drop(home);
            let unsaved =
                |error| io::Error::other(format!("cannot write in FAKE_OMP_HOME: {error}"));
            self.save_shared(&pairs, &settings).map_err(unsaved)?;
            io::Result::Ok(ending)
        });
        folders::clear_all_but_links(&root, &shared_agent);
        Ok(match ending? {
            Exit::Code(_) if self.outcome.is_unplayed() => Exit::Code(COULD_NOT_RUN.into()),
            ending => ending,
        })
    }

    async fn run(&self, command: Command, home: &Home, scenario: Scenario) -> io::Result<Exit> {
        let confinement = self.confinement(home);
        let users_home = self.users_home.iter().find(|_| self.line.runs_a_session());
        let exposure = users_home.and_then(|it| it.exposure(&confinement.hidden));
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
        let has_got_far = ending == Exit::Code(0) || others > 0;
        if recognised == 0 && has_got_far && !was_signalled && self.driver.lock().has_prompted() {
            self.outcome.refuse(format!(
                "{} was prompted, and the scripted model recognised no request of that conversation \
                 (it had {others} of other kinds), so the scenario was not played",
                self.target.label
            ));
        }
        Ok(ending)
    }

    fn is_closed(&self) -> bool {
        self.environment.get(ALLOW_HOSTS).is_none()
    }

    fn confinement(&self, home: &Home) -> Confinement {
        let of_model = home.model.addresses().iter().copied();
        let ours = of_model.chain([home.dead_end()]);
        let hide = |users: &UsersHome| users.hide(self.target, &self.settings.private);
        Confinement {
            ports: self
                .is_closed()
                .then(|| ours.map(|address| address.port()).collect()),
            ..self.users_home.as_ref().map(hide).unwrap_or_default()
        }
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

    /// With nothing to hear on it, omp gets the caller's stdin itself. Only in print mode does the
    /// journal's line wait for the prompt.
    fn listener(&self, scenario: Scenario) -> Option<StdinListener> {
        let is_print = self.line.mode.is_print();
        let is_heard = self.line.runs_a_session() && !(is_print && io::stdin().is_terminal());
        if !(is_print && is_heard) {
            self.outcome.refuse_if_failed(self.journal.write(None));
        }
        let mut input = StdinRelay {
            mode: self.line.mode,
            scenario,
            driver: self.driver.clone(),
            journal: Arc::clone(&self.journal),
            outcome: self.outcome.clone(),
            is_closed: self.is_closed(),
            pending: Vec::new(),
        };
        is_heard.then(|| Box::new(move |chunk: Option<&[u8]>| input.pass(chunk)) as StdinListener)
    }
}
