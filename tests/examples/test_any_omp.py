"""Tests that pass unchanged under `pytest` and `pytest --omp-version V`."""

import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from subprocess import DEVNULL, PIPE

import pytest

DEADLINE = 120
PRINT = ["omp", "-p", "--mode=json"]


@pytest.fixture(autouse=True)
def empty_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def turn(prompt, *args):
    """A small driver: the session's id, and the last message of the assistant."""
    done = subprocess.run(
        [*PRINT, *args], input=prompt, capture_output=True, text=True, timeout=DEADLINE, check=False
    )
    events = [json.loads(line) for line in done.stdout.splitlines()]
    ends = [event["message"] for event in events if event["type"] == "message_end"]
    return events[0]["id"], [message for message in ends if message["role"] == "assistant"][-1]


def text(message):
    return message["content"][-1]["text"]


def test_a_session_is_resumed(fake_omp):
    omp = fake_omp("First.", "Second.")
    session, _ = turn("Review this.")
    resumed, message = turn("And again?", "--resume", session)
    assert (resumed, text(message)) == (session, "Second.")
    assert omp.prompts == ["Review this.", "And again?"]


def test_the_second_launch_succeeds(fake_omp):
    limited = {"status": 429, "message": "Rate limit reached", "retry_after": 3600}
    fake_omp({"when": {"launch": 1}, "error": limited}, "Done.")
    assert turn("Go.")[1]["errorStatus"] == 429
    assert text(turn("Go.")[1]) == "Done."


def test_seats_run_in_parallel_with_their_own_models_and_roles(fake_omp):
    cost = {"input": 3, "output": 15, "cache_read": 0.3}
    fake_omp(
        {"when": {"system": "You are the critic"}, "text": "No."},
        {"when": {"model": "claude-opus-4-5"}, "text": "Yes.", "usage": {"cache_read": 10**4}},
        scenario={"api": "anthropic-messages", "cost": cost},
    )
    seats = [
        ["--model", "sonnet", "--append-system-prompt", "You are the critic."],
        ["--model", "anthropic/claude-opus-4-5"],
    ]
    with ThreadPoolExecutor() as pool:
        critic, author = pool.map(lambda seat: turn("Merge it?", *seat)[1], seats)
    assert (text(critic), text(author)) == ("No.", "Yes.")
    assert author["usage"]["cost"]["total"] == pytest.approx(0.00345)


def test_a_turn_is_stopped_half_way(fake_omp):
    omp = fake_omp({"text": "Thinking it over", "hold": "slow"})
    with subprocess.Popen([*PRINT, "Go."], stdin=DEVNULL, stdout=PIPE) as process:
        omp.wait_until_held("slow")
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=DEADLINE)
    assert process.returncode == 143


def test_an_rpc_prompt_arrives(fake_omp):
    omp = fake_omp("Hello.")
    prompt = {"id": "1", "type": "prompt", "message": "こんにちは"}
    with subprocess.Popen(["omp", "--mode", "rpc"], stdin=PIPE, stdout=PIPE, text=True) as process:
        print(json.dumps(prompt), file=process.stdin, flush=True)
        end = next(it for it in map(json.loads, process.stdout) if it["type"] == "agent_end")
        process.stdin.close()
        process.stdout.read()
    assert text(end["messages"][-1]) == "Hello."
    assert [(call.pid, call.commands) for call in omp.calls] == [(process.pid, [prompt])]


def test_a_fault_is_played_by_the_fake_and_skipped_on_real_omp(fake_omp):
    omp = fake_omp("Cut short.", scenario={"fault": {"omit": ["agent_end"]}})
    assert text(turn("Go.")[1]) == "Cut short."
    assert "agent_end" not in omp.calls[0].stdout
