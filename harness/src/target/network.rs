//! The second guard: a network namespace that holds nothing but loopback. The sandbox's settings
//! are the first, and they cannot know a provider that a later release adds.

use std::process::Command;
use std::time::Duration;

use crate::process::{self, Exit};

const PROBE_LIMIT: Duration = Duration::from_secs(30);

/// A command that runs the arguments added to it in such a namespace, if this system allows one.
pub async fn isolator() -> Option<Command> {
    let mut probe = command();
    probe.arg("true");
    let output = process::run(probe, b"", PROBE_LIMIT).await.ok()?;
    (output.exit == Ok(Exit::Code(0))).then(command)
}

fn command() -> Command {
    let mut command = Command::new("unshare");
    let mut script = String::from("PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec ");
    if !rustix::process::geteuid().is_root() {
        // The user keeps their id, and is privileged only until loopback is up.
        command.args(["--map-current-user", "--keep-caps"]);
        script += "setpriv --inh-caps=-all --ambient-caps=-all ";
    }
    command.args(["--net", "/bin/sh", "-c", &(script + r#""$@""#), "sh"]);
    command
}
