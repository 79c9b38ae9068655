import os, shutil, subprocess

def test_a_provider_error_is_not_taken_for_an_answer(tmp_path, monkeypatch):
    (tmp_path / "omp").symlink_to(shutil.which("fake-omp"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("FAKE_OMP_HOME", str(tmp_path))
    monkeypatch.setenv("FAKE_OMP_SCENARIO", "error-exit-zero")
    # Your driver goes here.
    run = subprocess.run(["ompkit", "ask"], input=b"Review this.", capture_output=True)
    assert run.returncode == 1 and b"401" in run.stderr
