//! When the socket appears, who may reach it, and what is left alone.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;

use rstest::rstest;
use serde_json::json;

use super::client::{Caller, TOKEN};
use super::rig::{self, Is, Rig, to};
use crate::rpc::inbox::assert_holds;
use crate::rpc::omp::{self, Omp};
use crate::support::{NOLI_BRIDGE, Scratch};

fn mode(path: &Path) -> u32 {
    fs::symlink_metadata(path).unwrap().permissions().mode() & 0o777
}

fn directory(path: &Path, mode: u32) {
    fs::create_dir(path).unwrap();
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// The bridge gives one warning with this cause, and omp works on.
#[track_caller]
pub(super) fn fails_to_start(omp: &mut Omp, cause: &str) {
    let warning = omp.warning();
    assert!(
        warning.starts_with("Noli bridge: ") && warning.contains(cause),
        "{warning}"
    );
    omp.prompt("Still there?");
    assert_eq!(omp.finish().stderr.trim_end(), warning);
}

#[test]
fn the_directory_and_the_socket_are_private() {
    let rig = Rig::new();
    assert!(fs::metadata(rig.socket()).unwrap().file_type().is_socket());
    assert_eq!(mode(&rig.socket()), 0o600);
    assert_eq!(mode(&rig.scratch.path("bridge")), 0o700);
    assert_eq!(fs::read_dir(rig.scratch.path("bridge")).unwrap().count(), 1);
}

#[rstest]
fn without_a_directory_nothing_happens(#[values(false, true)] empty: bool) {
    let scratch = Scratch::new();
    let mut command = rig::command(&scratch, "", &[NOLI_BRIDGE]);
    if empty {
        command.env("NOLI_BRIDGE_DIR", "")
    } else {
        command.env_remove("NOLI_BRIDGE_DIR")
    };
    let mut omp = Omp::start(&mut command);
    assert_holds!(omp.registry(), { "sidecarPid": null });
    assert!(!scratch.path("bridge").exists());
    assert_eq!(omp.finish().stderr, "");
}

#[rstest]
#[case::group_readable(|dir: &Path| directory(dir, 0o740))]
#[case::others_may_enter(|dir: &Path| directory(dir, 0o701))]
#[case::a_file(|dir: &Path| fs::write(dir, "").unwrap())]
#[case::a_link_to_a_private_directory(|dir: &Path| {
    directory(&dir.with_file_name("private"), 0o700);
    symlink("private", dir).unwrap();
})]
fn an_unsafe_directory_is_refused_as_it_is(#[case] make: fn(&Path), #[values("", "/")] end: &str) {
    let scratch = Scratch::new();
    let dir = scratch.path("bridge");
    make(&dir);
    let before = mode(&dir);
    let mut command = rig::command(&scratch, "", &[NOLI_BRIDGE]);
    command.env("NOLI_BRIDGE_DIR", format!("{}{end}", dir.display()));
    fails_to_start(&mut Omp::start(&mut command), dir.to_str().unwrap());
    assert_eq!(mode(&dir), before);
    assert_eq!(fs::read_dir(&dir).map_or(0, Iterator::count), 0);
}

#[test]
fn a_directory_too_deep_for_a_socket_is_refused() {
    let scratch = Scratch::new();
    let mut command = rig::command(&scratch, "", &[NOLI_BRIDGE]);
    command.env("NOLI_BRIDGE_DIR", scratch.path(&"d".repeat(110)));
    fails_to_start(&mut Omp::start(&mut command), "NOLI_BRIDGE_DIR");
}

#[rstest]
#[case::a_file(|path: &Path| fs::write(path, "mine").unwrap())]
#[case::a_dead_socket(|path: &Path| drop(UnixListener::bind(path).unwrap()))]
#[case::a_dangling_link(|path: &Path| symlink("nowhere", path).unwrap())]
fn whatever_is_at_the_sockets_path_is_left_alone(#[case] make: fn(&Path)) {
    let scratch = Scratch::new();
    directory(&scratch.path("bridge"), 0o700);
    // The path has the pid in it, so the fake waits while it is taken.
    let scenario = "reply = [{ text = 'Yes.' }]\nhost.hold = ['start']";
    let mut omp = Omp::start(&mut rig::command(&scratch, scenario, &[NOLI_BRIDGE]));
    let path = rig::socket(&scratch, omp.pid());
    make(&path);
    let made = fs::symlink_metadata(&path).unwrap();
    omp.release("start");
    fails_to_start(&mut omp, path.to_str().unwrap());
    let left = fs::symlink_metadata(&path).unwrap();
    assert_eq!(left.modified().unwrap(), made.modified().unwrap());
    assert_eq!(left.file_type(), made.file_type());
}

#[test]
fn two_omps_share_a_directory() {
    let mut rig = Rig::new();
    let mut other = Omp::start(&mut rig::command(&rig.scratch, "", &[NOLI_BRIDGE]));
    other.ask("fake_listening", json!({}));
    let hello = Caller::connect(&rig::socket(&rig.scratch, other.pid())).hello();
    assert_ne!(hello["sessionId"], rig.client.session);
    other.finish();
    rig.client = rig.connect();
}

#[test]
fn the_token_reaches_no_file_no_output_and_not_the_sidecars_environment() {
    fn search(dir: &Path) -> usize {
        let look = |path: &Path| match fs::read(path) {
            Ok(bytes) if !path.is_symlink() => {
                assert!(!String::from_utf8_lossy(&bytes).contains(TOKEN), "{path:?}");
                1
            }
            _ if path.is_dir() => search(path),
            _ => 0,
        };
        let entries = fs::read_dir(dir)
            .unwrap()
            .map(|entry| entry.unwrap().path());
        entries
            .filter(|path| !path.is_symlink())
            .map(|path| look(&path))
            .sum()
    }
    let scratch = Scratch::new();
    let sidecar = [
        "/bin/sh",
        "-c",
        r#"env > "$HOME/env"; exec "$0""#,
        NOLI_BRIDGE,
    ];
    let mut command = rig::command(&scratch, "export-dropped", &sidecar);
    let mut omp = Omp::start(&mut command);
    omp.ask("fake_listening", json!({}));
    omp.prompt("Hello.");
    Caller::connect(&rig::socket(&scratch, omp.pid())).hello();
    let end = omp.finish();
    assert!(!format!("{}{:?}", end.stderr, end.frames).contains(TOKEN));
    let fake_home = scratch.fake("export-dropped").home();
    assert!(scratch.path("home/env").exists() && search(&scratch.path("")) > 4);
    assert!(search(&fake_home) > 0);
    assert!(!format!("{:?}", scratch.fake("export-dropped").calls()).contains(TOKEN));
}

#[test]
fn a_child_that_starts_parks_or_dies_leaves_the_socket_be() {
    let mut rig = Rig::new();
    let sidecar = rig.omp.registry()["sidecarPid"].take();
    rig.child("Alpha", Is::Parked);
    rig.client.ask("agents.turn", to("Alpha"));
    rig.client.ask("agents.kill", to("Alpha"));
    assert_eq!(rig.connect().session, rig.client.session);
    assert_holds!(rig.omp.registry(), { "sidecarPid": sidecar });
    assert_eq!(
        omp::column(&rig.omp.registry()["agents"], "/id"),
        ["Main", "Alpha"]
    );
}
