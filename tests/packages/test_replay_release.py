"""`--omp-replay`: real omp plays just the calls that have changed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

RELEASE = os.environ.get("FAKE_OMP_VERSION", "18.2.3")


def run(project, *options, **variables):
    release = ["--omp-version", RELEASE, "--omp-replay", "calls"]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *release, *options]
    done = subprocess.run(
        command,
        cwd=project,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stderr


def saved(project, name="*"):
    return {path: path.read_bytes() for path in project.glob(f"calls/*/*/{name}")}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    project = tmp_path_factory.mktemp("recorded")
    shutil.copy(Path(__file__).with_name("replayed_suite.py"), project / "test_suite.py")
    assert "5 new recordings" in run(project)
    return project


@pytest.fixture
def project(recorded, tmp_path):
    return shutil.copytree(recorded, tmp_path / "elsewhere")


def test_a_second_run_needs_no_omp_and_changes_nothing(project, tmp_path):
    before = saved(project)
    assert "0 calls on real omp, 5 calls on the replay" in run(project, OMPKIT_CACHE=str(tmp_path))
    assert saved(project) == before
    assert (project / "calls/test_suite.py-test_rpc/1/stdout.jsonl") in before
    assert not any(str(tmp_path.parent).encode() in content for content in before.values())


@pytest.mark.parametrize(
    ("change", "on_real"),
    [
        ({"SECOND_PROMPT": "another"}, "3 calls"),
        ({"RULES": "Be kind."}, "1 call"),
        ({"SOURCE": "beta"}, "1 call"),
        ({"BRANCH": "1"}, "1 call"),
    ],
)
def test_what_has_changed_is_recorded_in_place_of_the_old(project, change, on_real):
    said = run(project, **change)
    assert f"{on_real} on real omp" in said
    assert f"0 new recordings, {on_real[0]} replaced" in said
    assert "0 calls on real omp" in run(project, **change)


def test_recordings_that_no_test_used_are_named(project):
    said = run(project, "-k", "not acp")
    assert [line.rsplit("/calls/")[1] for line in said.splitlines() if "no test used" in line] == [
        "test_suite.py-test_acp/1"
    ]
