//! What keeps the crate cheap to depend on.

use std::process::Command;

use rstest::rstest;

use crate::support::repo;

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
