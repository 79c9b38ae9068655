//! Where the token comes from, and the paths by which the extension can be named.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use rstest::rstest;
use serde_json::json;

use super::client::{Caller, TOKEN};
use super::endpoint::fails_to_start;
use super::rig;
use crate::rpc::inbox::assert_holds;
use crate::rpc::omp::{self, Omp};
use crate::support::{NOLI_BRIDGE, Scratch};

fn write(path: &Path, content: impl AsRef<[u8]>, mode: u32) {
    fs::write(path, content).unwrap();
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// The fake with both ways to get a token, and the path of the file, which is not there yet.
fn with_token_file(scratch: &Scratch) -> (Command, PathBuf) {
    let mut command = rig::command(scratch, "", &[NOLI_BRIDGE]);
    command.env("NOLI_BRIDGE_TOKEN_FILE", scratch.path("token"));
    (command, scratch.path("token"))
}

fn connect(scratch: &Scratch, omp: &mut Omp) -> Caller {
    omp.ask("fake_listening", json!({}));
    Caller::connect(&rig::socket(scratch, omp.pid()))
}

#[rstest]
#[case::one_byte("x".into())]
#[case::blanks_and_a_newline(" 鍵 \r\n".into())]
#[case::a_bom("\u{feff}secret".into())]
#[case::the_largest("x".repeat(4096))]
#[case::the_largest_when_escaped("\u{1}".repeat(4096))]
fn the_files_whole_content_is_the_token_and_the_file_is_removed(#[case] token: String) {
    let scratch = Scratch::new();
    let (mut command, file) = with_token_file(&scratch);
    write(&file, &token, 0o600);
    let mut omp = Omp::start(&mut command);
    connect(&scratch, &mut omp).ask("hello", json!({ "token": token }));
    assert!(!file.exists());
    let tidied = token.trim().trim_start_matches('\u{feff}');
    for wrong in [TOKEN, tidied].into_iter().filter(|&wrong| wrong != token) {
        let refusal = connect(&scratch, &mut omp).refusal("hello", json!({ "token": wrong }));
        assert_holds!(refusal, { "code": "unauthorized" });
    }
    assert_eq!(omp.finish().stderr, "");
}

#[rstest]
#[case::absent(|_: &Path| {}, "does not exist")]
#[case::empty(|file: &Path| write(file, "", 0o600), "has 0 bytes, not 1 to 4096")]
#[case::too_large(|file: &Path| write(file, [b'x'; 4097], 0o600), "has 4097 bytes")]
#[case::open_to_the_group(|file: &Path| write(file, "x", 0o640), "has mode 0640, not 0600")]
#[case::read_only(|file: &Path| write(file, "x", 0o400), "has mode 0400")]
#[case::a_directory(|file: &Path| fs::create_dir(file).unwrap(), "is not a regular file")]
#[case::a_named_pipe(|file: &Path| {
    assert!(Command::new("mkfifo").arg("-m600").arg(file).status().unwrap().success());
}, "is not a regular file")]
#[case::a_symlink(|file: &Path| {
    write(&file.with_extension("real"), "x", 0o600);
    symlink("token.real", file).unwrap();
}, "is a symlink")]
#[case::two_names(|file: &Path| {
    write(file, "x", 0o600);
    fs::hard_link(file, file.with_extension("too")).unwrap();
}, "has 2 names")]
fn an_unsafe_file_is_left_alone_and_its_fault_is_named(
    #[case] make: fn(&Path),
    #[case] cause: &str,
) {
    let scratch = Scratch::new();
    let (mut command, file) = with_token_file(&scratch);
    make(&file);
    let look = || {
        file.symlink_metadata()
            .ok()
            .map(|found| (found.permissions(), found.len()))
    };
    let before = look();
    let mut omp = Omp::start(command.env_remove("NOLI_BRIDGE_TOKEN"));
    fails_to_start(&mut omp, &format!("NOLI_BRIDGE_TOKEN_FILE {cause}"));
    assert_eq!(look(), before);
    assert!(!scratch.path("bridge").exists());
}

#[test]
fn the_variable_stands_in_for_a_file_that_fails() {
    let scratch = Scratch::new();
    let (mut command, _) = with_token_file(&scratch);
    // The token itself, given by mistake, must not be shown as a path.
    let mut omp = Omp::start(command.env("NOLI_BRIDGE_TOKEN_FILE", TOKEN));
    connect(&scratch, &mut omp).hello();
    let warning = omp.warning();
    assert!(warning.ends_with("NOLI_BRIDGE_TOKEN is used instead") && !warning.contains(TOKEN));
}

#[test]
fn without_a_directory_the_file_is_not_touched() {
    let scratch = Scratch::new();
    let (mut command, file) = with_token_file(&scratch);
    write(&file, "x", 0o600);
    let mut omp = Omp::start(command.env_remove("NOLI_BRIDGE_DIR"));
    assert_eq!(omp.finish().stderr, "");
    assert!(file.exists());
}

#[rstest]
fn with_a_directory_and_no_token_nothing_happens(#[values(false, true)] empty: bool) {
    let scratch = Scratch::new();
    let mut command = rig::command(&scratch, "", &[NOLI_BRIDGE]);
    if empty {
        command.envs([("NOLI_BRIDGE_TOKEN", ""), ("NOLI_BRIDGE_TOKEN_FILE", "")])
    } else {
        command.env_remove("NOLI_BRIDGE_TOKEN")
    };
    let mut omp = Omp::start(&mut command);
    assert_holds!(omp.reply("fake_listening", json!({})), { "success": false });
    assert_eq!(omp.finish().stderr, "");
    assert!(!scratch.path("bridge").exists());
}

#[rstest]
#[case(&["index.ts"])]
#[case(&["src/index.ts"])]
#[case::twice(&["", "src/index.ts"])]
fn any_entry_of_the_package_opens_one_bridge(#[case] entries: &[&str]) {
    let scratch = Scratch::new();
    let package = ompkit::bridge::write_extension(scratch.path("package"), &[NOLI_BRIDGE]).unwrap();
    let mut command = omp::command(&scratch, "");
    command.env("NOLI_BRIDGE_DIR", scratch.path("bridge"));
    for entry in entries {
        command.arg("-e").arg(package.join(entry));
    }
    let mut omp = Omp::start(command.env("NOLI_BRIDGE_TOKEN", TOKEN));
    connect(&scratch, &mut omp).hello();
    assert_eq!(omp.finish().stderr, "");
}
