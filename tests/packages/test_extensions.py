"""Tests of extensions, which run on real omp under plain pytest."""

import json
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ompkit import FakeOmpError, program_path

SAMPLE = Path(__file__).with_name("sample_extension.ts")


def run(*command):
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True).strip()


def test_a_conversation_reports_what_an_extension_did(fake_omp, tmp_path):
    (tmp_path / "broken.ts").write_text("throw new Error('Not today.')")
    shout = {"tool": {"name": "shout", "args": {"text": "結論 ok"}}}
    omp = fake_omp(shout, {"when": {"result": "OK"}, "text": "Arr."}, real_only=True)
    extensions = [SAMPLE, tmp_path / "broken.ts"]
    chat = omp.converse("/greet", "/greet", "Go.", extensions=extensions, answers=["Ahoy", "Ada"])
    assert chat.answer == "Arr."
    assert chat.notices == ["Ahoy, Ada.", "undefined, undefined."]
    assert (chat.dialogs[0].options, chat.dialogs[1].title) == (["Hello", "Ahoy"], "Who?")
    [call] = chat.tool_calls
    assert (call.name, call.result, call.details) == ("shout", "結論 OK", {"n": 1})
    errors = {(error.event, error.message) for error in chat.errors}
    assert errors == {("load", "Not today."), ("turn_end", "Too late.")}
    first = omp.requests[0]
    assert first.system.endswith("Speak as a pirate.")
    assert {tool.name: tool.description for tool in first.tools}["shout"] == "Says it louder."
    assert first.raw["stream"] is True


def test_a_failure_names_the_answer_and_the_broken_extension(fake_omp, tmp_path):
    (tmp_path / "broken.ts").write_text("no such syntax")
    omp = fake_omp(real_only=True)
    with pytest.raises(FakeOmpError, match=r'answer 1 is "ahoy", but the select.*\n.* at "load"'):
        omp.converse("/greet", extensions=[SAMPLE, tmp_path / "broken.ts"], answers=["ahoy"])


def test_the_home_lasts_for_the_test(fake_omp, tmp_path):
    shutil.copy(SAMPLE, tmp_path / "index.ts")
    manifest = {"name": "sample", "version": "1.0.0", "omp": {"extensions": ["index.ts"]}}
    (tmp_path / "package.json").write_text(json.dumps(manifest))
    omp = fake_omp(scenario={"settings": {"retry_delay_ms": 3}}, real_only=True)
    config = "\ufeffretry:\r\n  maxRetries: 4\r\n  baseDelayMs: 5\r\n"
    (omp.home / "agent/config.yml").write_bytes(config.encode())
    run("omp", "plugin", "link", tmp_path)
    run("omp", "config", "set", "steeringMode", "all")
    settings = json.loads(run("omp", "config", "list", "--json"))
    keys = ["retry.maxRetries", "retry.baseDelayMs", "steeringMode"]
    assert [settings[key]["value"] for key in keys] == [4, 3, "all"]
    assert [omp.converse("/count").notices for _ in range(2)] == [["x"], ["xx"]]


def test_our_bridge_answers_while_omp_works(fake_omp, tmp_path, tmp_path_factory):
    bridge = run(program_path("ompkit"), "extension", "--out", tmp_path)
    sockets = tmp_path_factory.mktemp("s")
    omp = fake_omp({"text": "Done.", "hold": "busy"}, real_only=True)
    env = {"NOLI_BRIDGE_DIR": sockets, "NOLI_BRIDGE_TOKEN": "t"}
    with ThreadPoolExecutor() as pool, socket.socket(socket.AF_UNIX) as client:
        running = pool.submit(omp.converse, "Go.", extensions=[bridge], env=env)
        omp.wait_until_held("busy")
        client.settimeout(60)
        client.connect(str(sockets / f"omp-{omp.calls[0].pid}.sock"))
        client.sendall(b'{"id":1,"method":"hello","params":{"token":"t"}}\n')
        hello = json.loads(client.makefile().readline())
        omp.release("busy")
        chat = running.result()
    assert hello["ok"] is True
    assert (chat.answer, chat.notices, chat.errors) == ("Done.", [], [])
    # The bridge tells the model nothing.
    assert [message.text for message in omp.requests[0].messages] == ["Go."]
