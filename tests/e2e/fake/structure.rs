//! What keeps the crate cheap to depend on and to change.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use rstest::rstest;

use crate::support::repo;

/// The crate's modules from the bottom up. Each may use only those before it.
const FLOORS: &str = "words json os ledger trace exit release argv clock origin workspace files \
    gates host_script scenario staging recording mask summary replay journal cli config world \
    message provider event wire session engine extension modes \
    fixture";

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path.into()],
    }
}

/// The modules that `source` uses and `module` may not.
fn upward_uses(module: &str, source: &str) -> Vec<String> {
    let floor = |name: &str| FLOORS.split(' ').position(|floor| floor == name);
    let own = floor(module).unwrap_or_else(|| panic!("give `{module}` its place in FLOORS"));
    let paths = Regex::new(r"crate::(\w+|\{[^}]*\})").unwrap();
    let named = paths
        .captures_iter(source)
        .map(|path| path.get(1).unwrap().as_str());
    (named.flat_map(|names| names.split(['{', ',', '}', ' '])))
        .filter(|name| floor(name) > Some(own))
        .map(String::from)
        .collect()
}

#[test]
fn no_module_uses_one_above_it() {
    let root = repo("fake-omp/src");
    for file in sources(&root) {
        let inside = file.strip_prefix(&root).unwrap().with_extension("");
        let module = inside.iter().next().unwrap().to_str().unwrap();
        // The fuzzer of recordings also replays them.
        if module != "lib" && !inside.starts_with("recording") {
            let uses = upward_uses(module, &fs::read_to_string(&file).unwrap());
            assert!(uses.is_empty(), "{} uses {uses:?}", file.display());
        }
    }
}

#[rstest]
fn a_use_of_a_mode_by_the_engine_is_found(
    #[values("use crate::modes::rpc;", "use crate::{files, modes};")] source: &str,
) {
    assert_eq!(upward_uses("engine", source), ["modes"]);
}

#[rstest]
#[case::the_fake("fake-omp", false)]
#[case::the_harness("ompkit-harness", true)]
fn depending_on_the_fake_does_not_reorder_keys(#[case] package: &str, #[case] reorders: bool) {
    let tree = Command::new(env!("CARGO"))
        .args([
            "tree",
            "--frozen",
            "--edges=normal",
            "--format={f}",
            "-p",
            package,
        ])
        .current_dir(repo(""))
        .output()
        .unwrap();
    assert!(
        tree.status.success(),
        "{}",
        String::from_utf8_lossy(&tree.stderr)
    );
    let features = String::from_utf8(tree.stdout).unwrap();
    assert_eq!(features.contains("preserve_order"), reorders);
}
