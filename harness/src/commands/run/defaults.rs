//! The variables that a stand-in gives each call that does not set them itself.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::{env, fs, io};

use fake_omp::shared::ledger::Player;
use fake_omp::shared::scenario::{Builtin, Scenario, read_text};
use fake_omp::shared::{stand_in, workspace};

use super::Options;
use super::environment::{Environment, SETTING_VARIABLES};
use crate::host::target::Target;

/// The fake's variables, from the options and else from this process, with every path made absolute.
/// Fixtures are told which player these make.
pub(super) fn settle(
    private: &Path,
    options: &Options,
) -> io::Result<(Vec<(String, OsString)>, Player)> {
    let mut given = Environment::of_process();
    if let Some(variables) = &options.variables {
        for name in SETTING_VARIABLES
            .iter()
            .filter(|it| it.starts_with("FAKE_"))
        {
            given.remove(name);
        }
        for (name, value) in variables {
            given.set(name, value);
        }
    }
    if let Some(scenario) = &options.scenario {
        given.remove("FAKE_OMP_REPLAY");
        given.set("FAKE_OMP_SCENARIO", scenario);
    }
    let real = options.target.as_ref().filter(|it| !it.fake);
    let release = options.release.as_deref().or(real.map(Target::version));
    if let Some(folder) = options.replay.as_ref().filter(|_| release.is_none()) {
        let unreadable = |error| format!("cannot replay {}: {error}", folder.display());
        fs::metadata(folder).map_err(|error| io::Error::other(unreadable(error)))?;
        given.set("FAKE_OMP_REPLAY", folder);
    }
    let mut workspaces = options.workspaces.clone();
    workspaces.extend(given.paths(workspace::VARIABLE));
    let workspaces: io::Result<Vec<_>> = workspaces.iter().map(std::path::absolute).collect();
    given.set(
        workspace::VARIABLE,
        env::join_paths(workspaces?).map_err(io::Error::other)?,
    );
    if let Some(scenario) = given.get("FAKE_OMP_SCENARIO") {
        let settled = settle_scenario(scenario, private)?;
        given.set("FAKE_OMP_SCENARIO", settled);
    }
    given.set_default("FAKE_OMP_HOME", private.join("home"));
    match release {
        Some(_) => given.remove("FAKE_OMP_VERSION"),
        None => given.set_default("FAKE_OMP_VERSION", "latest"),
    }
    for name in ["HOME", "JOURNAL", "GATES", "REPLAY"].map(|name| format!("FAKE_OMP_{name}")) {
        if let Some(path) = given.get(&name) {
            given.set(&name, std::path::absolute(path)?);
        }
    }
    let value = |name: &&str| Some((name.to_string(), given.get(name)?.to_owned()));
    let (player, version) = match (release, given.get("FAKE_OMP_REPLAY")) {
        (Some(release), _) => (Player::Real, release),
        (_, Some(_)) => (Player::Replay, ""),
        (_, None) => (Player::Fake, ""),
    };
    stand_in::describe(private, player, version)?;
    let named = ("OMPKIT_PLAYER".into(), player.as_str().into());
    let replayed = options.replay.as_ref().and(given.get("FAKE_OMP_REPLAY"));
    let replayed = replayed.map(|it| (fake_omp::replay::RUN_VARIABLE.into(), it.to_owned()));
    let variables = SETTING_VARIABLES.iter().filter_map(value).chain([named]);
    Ok((variables.chain(replayed).collect(), player))
}

/// Checks a scenario, and gives a name by which any call finds it from any folder.
fn settle_scenario(name: &OsStr, private: &Path) -> io::Result<OsString> {
    let mut path = Path::new(name).to_owned();
    if name.to_str().and_then(Builtin::named).is_some() {
        return Ok(name.into());
    } else if fs::metadata(&path).is_ok_and(|file| !file.is_file()) {
        // A pipe can be read only once.
        let text = read_text(&path).map_err(io::Error::other)?;
        path = private.join("scenario");
        fs::write(&path, text)?;
    }
    Scenario::find(&path).map_err(io::Error::other)?;
    Ok(dunce::canonicalize(path)?.into())
}
