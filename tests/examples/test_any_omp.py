"""Tests that pass unchanged under `ompkit run` and `ompkit run --omp-version V`."""

import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from subprocess import PIPE

import pytest

pytestmark = pytest.mark.skipif("OMPKIT_PLAYER" not in os.environ, reason="needs `ompkit run`")

DEADLINE = 120
FAKE_ONLY = 77
PRINT = ["omp", "-p", "--mode=json"]


@pytest.fixture
def play(tmp_path, monkeypatch):
    """Gives the test a folder, a journal and gates of its own, and a way to set its scenario."""
    monkeypatch.chdir(tmp_path)
    for name in ["home", "journal", "gates", "scenario"]:
        monkeypatch.setenv(f"FAKE_OMP_{name.upper()}", str(tmp_path / name))
    return lambda **scenario: (tmp_path / "scenario").write_text(json.dumps(scenario))


def turn(prompt, *args):
    """A small driver: the session's id, and the last message of the assistant."""
    done = subprocess.run(
        [*PRINT, *args], input=prompt, capture_output=True, text=True, timeout=DEADLINE, check=False
    )
    if done.returncode == FAKE_ONLY:
        pytest.skip(done.stderr)
    events = [json.loads(line) for line in done.stdout.splitlines()]
    ends = [event["message"] for event in events if event["type"] == "message_end"]
    return events[0]["id"], [message for message in ends if message["role"] == "assistant"][-1]


def text(message):
    return message["content"][-1]["text"]


def journal():
    with open(os.environ["FAKE_OMP_JOURNAL"]) as lines:
        return [json.loads(line) for line in lines]


def test_a_session_is_resumed(play):
    play(reply=[{"text": "First."}, {"text": "Second."}])
    session, _ = turn("Review this.")
    resumed, message = turn("And again?", "--resume", session)
    assert (resumed, text(message)) == (session, "Second.")
    assert [call["stdin"] for call in journal()] == ["Review this.", "And again?"]


def test_the_second_launch_succeeds(play):
    limited = {"status": 429, "message": "Rate limit reached", "retry_after": 3600}
    play(reply=[{"when": {"launch": 1}, "error": limited}, {"text": "Done."}])
    assert turn("Go.")[1]["errorStatus"] == 429
    assert text(turn("Go.")[1]) == "Done."


def test_seats_run_in_parallel_with_their_own_models_and_roles(play):
    play(
        api="anthropic-messages",
        cost={"input": 3, "output": 15, "cache_read": 0.3},
        reply=[
            {"when": {"system": "You are the critic"}, "text": "No."},
            {"when": {"model": "claude-opus-4-5"}, "text": "Yes.", "usage": {"cache_read": 10**4}},
        ],
    )
    seats = [
        ["--model", "sonnet", "--append-system-prompt", "You are the critic."],
        ["--model", "anthropic/claude-opus-4-5"],
    ]
    with ThreadPoolExecutor() as pool:
        critic, author = pool.map(lambda seat: turn("Merge it?", *seat)[1], seats)
    assert (text(critic), text(author)) == ("No.", "Yes.")
    assert author["usage"]["cost"]["total"] == pytest.approx(0.00345)


def test_a_turn_is_stopped_half_way(play, tmp_path):
    play(reply=[{"text": "Thinking it over", "hold": "slow"}])
    with subprocess.Popen([*PRINT, "Go."], stdin=subprocess.DEVNULL, stdout=PIPE) as omp:
        deadline = time.monotonic() + DEADLINE
        while not (tmp_path / "gates/slow.held").exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        omp.send_signal(signal.SIGTERM)
        omp.communicate(timeout=DEADLINE)
    assert omp.returncode == 143


def test_an_rpc_prompt_is_in_the_journal(play):
    play(reply=[{"text": "Hello."}])
    prompt = {"id": "1", "type": "prompt", "message": "こんにちは"}
    with subprocess.Popen(["omp", "--mode", "rpc"], stdin=PIPE, stdout=PIPE, text=True) as omp:
        print(json.dumps(prompt), file=omp.stdin, flush=True)
        end = next(frame for frame in map(json.loads, omp.stdout) if frame["type"] == "agent_end")
        omp.stdin.close()
        omp.stdout.read()
    assert text(end["messages"][-1]) == "Hello."
    assert journal()[1:] == [{"pid": omp.pid, "command": prompt}]


def test_a_fault_is_played_by_the_fake_and_skipped_on_real_omp(play):
    play(reply=[{"text": "Cut short."}], fault={"omit": ["agent_end"]})
    assert text(turn("Go.")[1]) == "Cut short."
