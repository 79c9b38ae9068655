//! `ompkit launch` and `ompkit children`, in pipes and on a terminal, and the help around them.

mod children;
mod help;
mod launch;
mod pty;
mod watch;

use std::process::Command;

use crate::bridge::client::TOKEN;
use crate::bridge::rig::Rig;
use crate::support::{DEADLINE, OMPKIT};

/// `ompkit children`, aimed at the rig's bridge.
fn command(rig: &Rig, args: &[&str]) -> Command {
    let mut command = rig.scratch.command(OMPKIT);
    command
        .arg("children")
        .args(args)
        .env("NOLI_BRIDGE_DIR", rig.socket().parent().unwrap())
        .env("NOLI_BRIDGE_TOKEN", TOKEN);
    command
}

fn children(rig: &Rig, args: &[&str]) -> assert_cmd::Command {
    let mut command = assert_cmd::Command::from_std(command(rig, args));
    command.timeout(DEADLINE);
    command
}
