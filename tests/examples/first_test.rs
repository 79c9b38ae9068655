#[test]
fn omp_prints_the_scripted_answer() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_fake-omp"))
        .env("FAKE_OMP_SCENARIO", "plain")
        .env("FAKE_OMP_HOME", env!("CARGO_TARGET_TMPDIR"))
        .args(["-p", "Say hello."])
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"Hello there.\n");
}
