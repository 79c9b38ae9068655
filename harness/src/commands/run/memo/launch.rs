//! How a call was started, and the folders that it has.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::{env, fmt::Write};

use fake_omp::shared::argv::CommandLine;
use fake_omp::shared::scenario::{Builtin, Reply, Scenario, Tool, read_text};
use fake_omp::shared::workspace::{Workspaces, resolve};
use fake_omp::shared::{journal, test_name};

use super::super::environment::{ALLOW_HOSTS, Environment, is_of_a_provider};
use super::super::release::WantedRelease;
use super::super::users_home::UsersHome;
use super::super::{Settings, real};

/// Flags that run code of the user's, or write where no replay would.
const UNFIT_FLAGS: [&str; 6] = [
    "extension",
    "trusted-extension",
    "hook",
    "plugin-dir",
    "export",
    "max-time",
];

/// Subcommands that touch nothing but omp's home.
const FIT_SUBCOMMANDS: [&str; 2] = ["config", "models"];

pub(super) struct CallStart<'a> {
    pub(super) settings: &'a Settings,
    pub(super) asked: &'a WantedRelease,
    pub(super) args: &'a [OsString],
    pub(super) line: CommandLine,
    pub(super) environment: Environment,
    pub(super) scenario: Scenario,
    scenario_text: String,
    pub(super) test: Option<String>,
    pub(super) workspaces: Workspaces,
    /// The folder in which omp works.
    pub(super) cwd: PathBuf,
    pub(super) home: PathBuf,
    pub(super) agent: PathBuf,
    /// The folder that the call names for its sessions.
    pub(super) session_dir: Option<PathBuf>,
}

impl<'a> CallStart<'a> {
    pub(super) fn read(
        settings: &'a Settings,
        asked: &'a WantedRelease,
        args: &'a [OsString],
    ) -> io::Result<Self> {
        let line = CommandLine::of_version(args, &asked.release);
        let environment = Environment::of_process().without_the_users();
        let cwd = env::current_dir()?.join(line.value("cwd").unwrap_or_default());
        let cwd = resolve(&cwd).unwrap_or(cwd);
        let (home, agent) = real::home_and_agent(&environment, settings)?;
        let users_home = settings.home.as_ref();
        if let Some(users_home) = users_home.and_then(|it| UsersHome::new(it, &cwd)) {
            users_home.refuse_if_named(&line, [&home, &agent])?;
        }
        let name = environment.get("FAKE_OMP_SCENARIO");
        let name = name.unwrap_or("plain".as_ref());
        let scenario_text = match name.to_str().and_then(Builtin::named) {
            Some(_) => name.display().to_string(),
            None => read_text(Path::new(name)).map_err(io::Error::other)?,
        };
        let session_dir = line.value("session-dir").map(AsRef::as_ref);
        let session_dir = session_dir.or(environment.get("PI_CODING_AGENT_SESSION_DIR"));
        Ok(Self {
            scenario: real::scenario(&environment)?,
            session_dir: session_dir.map(|it| cwd.join(it)),
            test: test_name::of_call(),
            workspaces: Workspaces::of_call(),
            settings,
            asked,
            args,
            line,
            environment,
            scenario_text,
            cwd,
            home,
            agent,
        })
    }

    /// All that tells it from another launch, but for what is on disk.
    pub(super) fn description(&self) -> String {
        let mut text = format!("{}\n", self.test.as_deref().unwrap_or_default());
        for arg in self.args {
            let _ = writeln!(text, "arg {}", arg.display());
        }
        for (name, value) in self.environment.iter() {
            let name = name.to_string_lossy();
            let is_omps = name.starts_with("PI_") || name.starts_with("OMP_");
            if is_omps || name == ALLOW_HOSTS || is_of_a_provider(&name) {
                let _ = writeln!(text, "variable {name}={}", value.display());
            }
        }
        if journal::is_with("requests") {
            text += "with requests\n";
        }
        text + &self.scenario_text.replace("\r\n", "\n")
    }

    /// Its folders, and the name that omp makes of the one in which it works.
    pub(super) fn places(&self) -> [(&'static str, String); 4] {
        let text = |path: &Path| path.display().to_string();
        [
            ("cwd", text(&self.cwd)),
            ("home", text(&self.home)),
            ("agent", text(&self.agent)),
            ("sessions", format!("/sessions/{}", sessions_of(&self.cwd))),
        ]
    }

    /// Where omp keeps the sessions that work in `cwd`.
    pub(super) fn session_folder(&self, cwd: &Path) -> PathBuf {
        let usual = || self.agent.join("sessions").join(sessions_of(cwd));
        self.session_dir.clone().unwrap_or_else(usual)
    }

    fn replies(&self) -> impl Iterator<Item = &Reply> {
        let of_children = self.scenario.children.iter().flat_map(|it| &it.replies);
        self.scenario.replies.iter().chain(of_children)
    }

    pub(super) fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.replies().flat_map(Reply::calls)
    }

    /// Why no recording could stand for it, as far as that is not a matter of files.
    pub(super) fn unfit(&self) -> Option<String> {
        let waits = |reply: &Reply| {
            reply.delay_ms > 0 || reply.error.as_ref().is_some_and(|it| it.retry_after > 0)
        };
        let is_plain =
            |text: &str| !text.contains(|c: char| c.is_control() || "\"\\\u{fffd}".contains(c));
        let subcommand = self.args.first().map(|it| it.to_string_lossy());
        let is_known = self.line.runs_a_session()
            || self.line.has(&["version", "help"])
            || subcommand.is_some_and(|it| FIT_SUBCOMMANDS.contains(&&*it));
        let flag = UNFIT_FLAGS.iter().find(|flag| self.line.has(&[flag]));
        let reasons = [
            (
                self.replies().any(|it| it.hold.is_some()),
                "it has a held reply",
            ),
            (self.replies().any(waits), "it has a reply that takes time"),
            (
                self.tools().any(|it| it.run),
                "it has a tool call with `run = true`",
            ),
            (
                !is_known,
                "it is a subcommand that reaches beyond omp's home",
            ),
            (io::stdout().is_terminal(), "its stdout is a terminal"),
            (
                !self.places().iter().all(|(_, it)| is_plain(it)) || self.cwd == Path::new("/"),
                "the name of one of its folders cannot be told in what omp prints",
            ),
        ];
        let reason = reasons.iter().find(|(holds, _)| *holds);
        let reason = reason.map(|(_, why)| why.to_string());
        reason.or(flag.map(|flag| format!("it has --{flag}")))
    }

    /// Whether a tape may change this file. A tape is anybody's data.
    pub(super) fn may_write(&self, path: &Path) -> bool {
        let own = [&self.home, &self.agent]
            .into_iter()
            .chain(&self.session_dir);
        let mut own = own.filter_map(|folder| resolve(folder));
        let is_own = |path: PathBuf| own.any(|folder| path.starts_with(folder));
        self.workspaces.hold(path) || resolve(path).is_some_and(is_own)
    }
}

/// omp shortens the name only below its home and its temporary folder, and has its own of both.
pub(super) fn sessions_of(cwd: &Path) -> String {
    let path = cwd.to_string_lossy();
    format!(
        "--{}--",
        path.trim_start_matches('/').replace(['/', '\\', ':'], "-")
    )
}
