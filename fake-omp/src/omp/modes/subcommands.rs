//! The subcommands with which a driver learns of omp before it starts a turn. They answer from the
//! scenario, and like `--version` they play no fault.

mod config;
mod models;

use crate::omp::cli::{Probe, ProbeName};
use crate::omp::world::World;
use crate::shared::exit::{EarlyExit, not_modelled};
use crate::shared::host_script::Plugin;
use crate::shared::json::{Json, object};

/// What the subcommand prints on stdout.
pub(crate) fn run(world: &World, probe: &Probe) -> Result<String, EarlyExit> {
    match probe.name {
        ProbeName::Models => models::run(world, probe),
        ProbeName::Config => config::run(world, probe),
        ProbeName::Usage => usage(world, probe),
        ProbeName::Plugin => Ok(plugins(world, probe)),
    }
}

fn indented(document: impl Into<Json>) -> String {
    format!("{:#}\n", document.into())
}

fn usage(world: &World, probe: &Probe) -> Result<String, EarlyExit> {
    let given = world.host.borrow().usage.clone();
    let provider = probe.provider.as_deref();
    if given.is_some() && (!probe.json || provider.is_some() || probe.redact) {
        let what = "`omp usage` with accounts, in any form but plain `--json`,";
        return Err(EarlyExit::fake(not_modelled(what)));
    } else if !probe.json {
        let scope = provider.map_or(String::new(), |name| format!(" for provider \"{name}\""));
        return Err(EarlyExit::omp(format!(
            "No credentials found{scope}. Run `omp` and use /login to add accounts."
        )));
    }
    let none = || Json::Array(Vec::new());
    let empty = object! {
        "generatedAt": world.clock.now_ms(),
        "reports": none(),
        "accountsWithoutUsage": none(),
        "disabledCredentials": none(),
        "capacity": object! {},
    };
    Ok(indented(empty.and(given.unwrap_or_default())))
}

fn plugins(world: &World, probe: &Probe) -> String {
    let plugins = &world.host.borrow().plugin;
    let describe = |plugin: &Plugin| {
        object! {
            "name": &plugin.name,
            "version": &plugin.version,
            "path": world.home.join("plugins/node_modules").join(&plugin.name).as_path(),
            "manifest": object! {"version": &plugin.version},
            "enabledFeatures": Json::Null,
            "enabled": !plugin.disabled,
        }
    };
    let line = |plugin: &Plugin| {
        let mark = if plugin.disabled { '⦸' } else { '●' };
        format!("{mark} {}@{}\n", plugin.name, plugin.version)
    };
    if probe.json {
        let npm: Json = plugins.iter().map(describe).collect();
        indented(object! {"npm": npm, "marketplace": Json::Array(Vec::new())})
    } else if plugins.is_empty() {
        "No plugins installed\n\nInstall plugins with: omp plugin install <package>\n".into()
    } else {
        let lines: String = plugins.iter().map(line).collect();
        format!("npm Plugins:\n\n{lines}")
    }
}
