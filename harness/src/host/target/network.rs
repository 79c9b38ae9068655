//! The second guard: a network namespace that holds nothing but loopback. The sandbox's proxy is
//! the first, and it holds only what respects the proxy variables.

use std::fs;
use std::process::Command;
use std::time::Duration;

use crate::host::process::{self, Exit};

const PROBE_LIMIT: Duration = Duration::from_secs(30);

/// Whether this process, and so every omp that it starts, has no route to anything but loopback.
/// That is only ever known on Linux.
pub fn is_closed() -> bool {
    let table = |name| fs::read_to_string(format!("/proc/self/net/{name}"));
    // A kernel without IPv6 has no table for it.
    table("route").is_ok_and(|v4| only_loopback(&v4, &table("ipv6_route").unwrap_or_default()))
}

/// The device is the first column for IPv4, under a heading, and the last for IPv6.
fn only_loopback(v4_routes: &str, v6_routes: &str) -> bool {
    let v4 = v4_routes
        .lines()
        .skip(1)
        .map(|row| row.split_whitespace().next());
    let v6 = v6_routes.lines().map(|row| row.split_whitespace().last());
    v4.chain(v6).flatten().all(|device| device == "lo")
}

/// A command that runs the arguments added to it in such a namespace, if this system allows one.
pub async fn isolator() -> Option<Command> {
    if !cfg!(target_os = "linux") {
        return None;
    }
    let mut probe = command();
    probe.arg("true");
    let output = process::run(probe, b"", PROBE_LIMIT).await.ok()?;
    (output.exit == Ok(Exit::Code(0))).then(command)
}

fn command() -> Command {
    let mut command = Command::new("unshare");
    let mut script = String::from("PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec ");
    if !is_root() {
        // The user keeps their id, and is privileged only until loopback is up.
        command.args(["--map-current-user", "--keep-caps"]);
        script += "setpriv --inh-caps=-all --ambient-caps=-all ";
    }
    command.args(["--net", "/bin/sh", "-c", &(script + r#""$@""#), "sh"]);
    command
}

fn is_root() -> bool {
    cfg_select! {
        unix => rustix::process::geteuid().is_root(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case("", "", true)]
    #[case("Iface\tDestination\n", "0001 80 0000 00 80200001       lo\n", true)]
    #[case("Iface\tDestination\neth0\t00000000\n", "", false)]
    #[case("Iface\tDestination\n", "0000 00 0000 00 00000003     eth0\n", false)]
    fn any_other_route_is_a_way_out(#[case] v4: &str, #[case] v6: &str, #[case] closed: bool) {
        assert_eq!(super::only_loopback(v4, v6), closed);
    }
}
