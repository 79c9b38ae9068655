#[test]
fn the_review_is_passed_on() {
    let omp = fake_omp::FakeOmp::builder().reply("Looks good.").start();
    let output = omp.command().args(["-p", "Review this."]).output().unwrap(); // your driver goes here
    assert_eq!(output.stdout, b"Looks good.\n");
    assert_eq!(omp.prompts(), ["Review this."]);
}
