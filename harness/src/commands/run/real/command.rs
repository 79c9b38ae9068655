//! The arguments and the environment with which real omp is started.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use fake_omp::shared::ledger::Event;
use fake_omp::shared::origin::KEEP_VARIABLE;
use fake_omp::shared::scenario::Scenario;
use fake_omp::shared::stand_in::{MISSING_OVERLAY, OVERLAYS};
use serde_json::json;

use super::{AGENT, RealCall};
use crate::commands::run::dotenv;
use crate::commands::run::environment::{ALLOW_HOSTS, Environment};
use crate::commands::run::users_home::UsersHome;
use crate::host::sandbox::{Home, link};
use crate::host::staging::with_extension;

/// What omp is told that `.omp` is called, where that name would lead it to the user's own.
const OTHER_CONFIG_NAME: &str = ".omp-run";

impl RealCall<'_> {
    pub(super) fn command(
        &self,
        home: &Home,
        root: &Path,
        scenario: &Scenario,
        args: &[OsString],
    ) -> io::Result<Command> {
        let allowed = self.environment.get(ALLOW_HOSTS);
        let allowed = allowed.map(|hosts| hosts.to_string_lossy().into());
        // npm puts `bun` beside `omp`. The run's own PATH comes last, for a driver that clears it.
        let installed = self.target.program.parent();
        let beside = installed.filter(|it| it.join("bun").exists());
        let folders = beside.map(Path::to_owned).into_iter();
        let folders = folders
            .chain(self.environment.paths("PATH"))
            .chain(self.target.path.clone());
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
            // Set even to its default, so that a project's `.env` cannot set it.
            .env("PI_CODING_AGENT_DIR", root.join(AGENT))
            .env("PATH", env::join_paths(folders).map_err(io::Error::other)?);
        let users_home = self.users_home.as_ref();
        if users_home.is_some_and(UsersHome::has_nearest_omp_folder) {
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
        let given = passed.paths(OVERLAYS);
        let mut overlays: Vec<PathBuf> =
            given.filter(|it| !it.ends_with(MISSING_OVERLAY)).collect();
        let starts_servers = scenario
            .settings
            .project_mcp
            .unwrap_or_else(|| self.workspaces.include(&self.cwd));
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
}
