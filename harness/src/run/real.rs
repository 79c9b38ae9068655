//! One call of real omp, on a scripted model and in a home that are both its own.
//!
//! Calls that share a `FAKE_OMP_HOME` may bring different scenarios at the same moment, so omp's
//! settings cannot be kept there. What should last, such as sessions, is linked from there.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use fake_omp::scenario::{Model, Scenario};

use super::arguments::{Arguments, Input};
use super::call::{COULD_NOT_RUN, say};
use super::environment::{ALLOW_HOSTS, Environment};
use super::journal::{self, Journal};
use super::{FAKE_ONLY, Settings};
use crate::model::{Positions, Setup};
use crate::record::{self, Ending, StdinListener};
use crate::sandbox::{Gates, Home, link};
use crate::target::Target;

const AGENT: &str = "home/.omp/agent";

/// What omp is told that `.omp` is called, where that name would lead it to the user's own.
const OTHER_CONFIG_NAME: &str = ".omp-run";

/// What omp writes for a later call to find. `blobs` holds the images of sessions.
const LASTING: [&str; 2] = ["sessions", "blobs"];

/// Entries of an agent folder, by the start of their names, that could hold a key or name a provider.
const NEVER_LINKED: [&str; 5] = ["config.", "models.", "agent.db", "auth.", ".env"];

/// The models that calls have named, in `FAKE_OMP_HOME`. A resumed session asks for its own again.
const NAMED_MODELS: &str = "named-models";

struct Call<'a> {
    settings: &'a Settings,
    target: &'a Target,
    arguments: Arguments,
    environment: Environment,
    journal: Arc<Mutex<Option<Journal>>>,
}

pub(super) fn play(settings: &Settings, target: &Target, args: &[OsString]) -> io::Result<Ending> {
    let (arguments, environment) = (Arguments::new(args), Environment::of_process());
    let journal = environment.get("FAKE_OMP_JOURNAL");
    let journal = journal.map(|path| Journal::open(path.as_ref(), &arguments));
    let call = Call {
        journal: Arc::new(Mutex::new(journal.transpose()?)),
        settings,
        target,
        arguments,
        environment,
    };
    let ending = call.play(args);
    let closed = lock(&call.journal).as_mut().map_or(Ok(()), Journal::close);
    (closed.and(ending)).inspect_err(|error| settings.note(&error.to_string()))
}

impl Call<'_> {
    fn play(&self, args: &[OsString]) -> io::Result<Ending> {
        let name = self.environment.get("FAKE_OMP_SCENARIO");
        let scenario =
            Scenario::find(name.unwrap_or("plain".as_ref())).map_err(io::Error::other)?;
        if let Some(why) = self.fake_only(&scenario) {
            let note = format!("skipped: only the fake can play {why}");
            say(&note);
            self.settings.note(&note);
            (lock(&self.journal).iter_mut()).for_each(|journal| journal.skip(&note));
            return Ok(Ending::Code(FAKE_ONLY));
        }
        let (shared_home, shared_agent) = self.shared_folders()?;
        let calls = self.settings.private.join("calls");
        fs::create_dir_all(&calls)?;
        let root = tempfile::Builder::new()
            .prefix("")
            .tempdir_in(calls)?
            .keep();
        let complained = Arc::new(AtomicBool::new(false));
        let setup = self.model_setup(&scenario, shared_home, &complained)?;
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let ending = runtime.enable_all().build()?.block_on(async {
            let home = Home::new(&root, self.target, scenario, setup).await?;
            self.link_shared(&shared_agent, &root)?;
            let (command, listener) = (self.command(&home, &root, args)?, self.listener());
            tokio::task::spawn_blocking(|| record::unrecorded(command, listener)).await?
        });
        clear_all_but_links(&root, &shared_agent);
        Ok(match ending? {
            Ending::Code(_) if complained.load(Ordering::Relaxed) => Ending::Code(COULD_NOT_RUN),
            ending => ending,
        })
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
        let named = self.arguments.values().map(Path::new);
        for path in named.chain([home.as_path(), &agent]) {
            if (self.settings.forbidden.iter()).any(|forbidden| is_within(path, forbidden)) {
                return Err(io::Error::other(format!(
                    "{} is in your own ~/.omp, which `ompkit run` never touches; name a copy",
                    path.display()
                )));
            }
        }
        let folders = LASTING.map(|name| agent.join(name));
        for folder in folders.iter().chain([&home]) {
            fs::create_dir_all(folder).map_err(|error| {
                io::Error::other(format!("cannot make {}: {error}", folder.display()))
            })?;
        }
        Ok((home, agent))
    }

    fn model_setup(
        &self,
        scenario: &Scenario,
        home: PathBuf,
        complained: &Arc<AtomicBool>,
    ) -> io::Result<Setup> {
        let (settings, complained) = (self.settings.clone(), Arc::clone(complained));
        let gates = self.environment.get("FAKE_OMP_GATES");
        Ok(Setup {
            models: self.models(scenario, &home)?,
            gates: gates.map(|folder| Gates::new(folder.into())),
            positions: Some(Positions::in_home(&home)),
            home,
            complain: Box::new(move |complaint| {
                complained.store(true, Ordering::Relaxed);
                say(complaint);
                settings.note(complaint);
            }),
        })
    }

    /// The scenario's models and, unless it closes that list, the driver's. The first is the default.
    fn models(&self, scenario: &Scenario, home: &Path) -> io::Result<Vec<Model>> {
        let listed = scenario.models();
        if !scenario.settings.models.is_empty() {
            return Ok(listed);
        }
        let find = |name: &str| {
            let same_id = listed
                .iter()
                .find(|it| it.id == name && !name.contains('/'));
            same_id.cloned().unwrap_or_else(|| scenario.model(name))
        };
        let chosen = self.arguments.model().map(|name| find(&name));
        let mut earlier = String::new();
        if let Some(model) = &chosen {
            journal::append(&home.join(NAMED_MODELS), &format!("{model}\n"))?;
        }
        if self.arguments.resumes()
            || (chosen.is_none() && self.arguments.input() == Input::Commands)
        {
            earlier = fs::read_to_string(home.join(NAMED_MODELS)).unwrap_or_default();
        }
        let others = self
            .arguments
            .other_models()
            .chain(earlier.lines())
            .map(find);
        let mut models = Vec::new();
        for model in chosen.into_iter().chain(listed.clone()).chain(others) {
            if !models.contains(&model) {
                models.push(model);
            }
        }
        Ok(models)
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
        if let Some(name) = self.arguments.value("--profile").filter(is_plain) {
            let profile = root.join("home/.omp/profiles").join(name);
            fs::create_dir_all(&profile)?;
            link(agent, profile.join("agent"))?;
        }
        Ok(())
    }

    fn command(&self, home: &Home, root: &Path, args: &[OsString]) -> io::Result<Command> {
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
        let mut command = Command::new(&self.target.program);
        command
            .args(args)
            .env_clear()
            .envs(
                self.environment
                    .for_real_omp(self.settings.forbidden.as_deref()),
            )
            .envs(home.variables(allowed))
            // Also so that a project's `.env` cannot set it.
            .env("PI_CODING_AGENT_DIR", root.join(AGENT))
            .env("PATH", env::join_paths(folders).map_err(io::Error::other)?);
        if self.would_find_own_home() {
            link(".omp", root.join("home").join(OTHER_CONFIG_NAME))?;
            command.env("PI_CONFIG_DIR", OTHER_CONFIG_NAME);
        }
        Ok(command)
    }

    /// omp looks for a project's `.omp` in each folder above its own, up to its home. With another
    /// home it goes on into the user's, and would load their plugins as the project's (18.3.4).
    fn would_find_own_home(&self) -> bool {
        let cwd = Path::new(self.arguments.value("--cwd").unwrap_or("."));
        let cwd = cwd.canonicalize().unwrap_or_default();
        let mut candidates = cwd.ancestors().map(|folder| folder.join(".omp"));
        let nearest = candidates.find(|folder| folder.is_dir());
        (nearest.zip(self.settings.forbidden.as_ref()))
            .is_some_and(|(found, own)| is_within(&found, own))
    }

    /// Without a journal, or with nothing for it on stdin, omp gets the caller's stdin itself.
    fn listener(&self) -> Option<StdinListener> {
        lock(&self.journal).as_mut()?.begin();
        let journal = Arc::clone(&self.journal);
        let listener = move |chunk: Option<&[u8]>| {
            (lock(&journal).iter_mut()).for_each(|journal| journal.hear(chunk));
        };
        let is_read = self.arguments.input() != Input::Unread && !io::stdin().is_terminal();
        is_read.then(|| Box::new(listener) as StdinListener)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether `path` is in `folder`, as written or through a link. Neither need exist.
fn is_within(path: &Path, folder: &Path) -> bool {
    let resolved = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        path.ancestors().find_map(|known| {
            Some(
                known
                    .canonicalize()
                    .ok()?
                    .join(path.strip_prefix(known).ok()?),
            )
        })
    };
    resolved(path)
        .zip(resolved(folder))
        .is_some_and(|(path, folder)| path.starts_with(folder))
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
