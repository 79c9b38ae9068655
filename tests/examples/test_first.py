import subprocess


def test_the_review_is_passed_on(fake_omp):
    omp = fake_omp("Looks good.")
    answer = subprocess.check_output(["omp", "-p", "Review this."])  # your driver goes here
    assert answer == b"Looks good.\n"
    assert omp.prompts == ["Review this."]
