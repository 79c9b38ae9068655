"""A user's suite, which test_replay_release.py runs again and again. Variables change its calls."""

import json
import os
import subprocess
import uuid
from pathlib import Path

SECOND_PROMPT = os.environ.get("SECOND_PROMPT", "again")


def frames(text):
    return [json.loads(line) for line in text.splitlines()]


def answer(printed):
    messages = [frame["message"] for frame in printed if frame["type"] == "message_end"]
    return messages[-1]["content"][-1]["text"]


def turn(omp, folder, prompt, *flags):
    command = [omp.path, "-p", "--mode=json", "--auto-approve", *flags]
    done = subprocess.run(
        command, input=prompt, capture_output=True, text=True, cwd=folder, check=True, timeout=120
    )
    return frames(done.stdout)


class Client:
    def __init__(self, omp, folder, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen([omp.path, *arguments], text=True, cwd=folder, **pipes)
        self.seen = []

    def until(self, **wanted):
        for line in self.process.stdout:
            self.seen.append(json.loads(line))
            if wanted.items() <= self.seen[-1].items():
                return self.seen[-1]
        raise AssertionError(f"omp ended before {wanted}")

    def ask(self, **message):
        message["id"] = str(uuid.uuid4())
        print(json.dumps(message), file=self.process.stdin, flush=True)
        return self.until(id=message["id"])


def test_resume(fake_omp, tmp_path):
    omp = fake_omp("one", "two")
    sessions = ("--session-dir", tmp_path / "sessions")
    header = turn(omp, tmp_path, f"look at {tmp_path}", *sessions)[0]
    assert header["cwd"] == str(tmp_path)
    assert answer(turn(omp, tmp_path, SECOND_PROMPT, *sessions, "--resume", header["id"])) == "two"
    [transcript] = tmp_path.glob(f"sessions/*_{header['id']}.jsonl")
    entries = [entry for entry in frames(transcript.read_text()) if "parentId" in entry]
    assert [entry["parentId"] for entry in entries[1:]] == [entry["id"] for entry in entries[:-1]]
    assert omp.prompts == [f"look at {tmp_path}", SECOND_PROMPT]


def test_files(fake_omp, tmp_path):
    rules, source = os.environ.get("RULES", "Be brief."), os.environ.get("SOURCE", "alpha")
    (tmp_path / "AGENTS.md").write_text(rules)
    (tmp_path / "in.txt").write_text(source)
    written = {"path": str(tmp_path / "new/out.txt"), "content": "日本語"}
    omp = fake_omp(
        {"tool": [{"name": "read", "args": {"path": "in.txt"}}]},
        {"tool": [{"name": "write", "args": written}]},
        "Done.",
    )
    assert source in json.dumps(turn(omp, tmp_path, "go"))
    assert (tmp_path / "new/out.txt").read_text() == "日本語"
    assert rules in omp.requests[0].system


def test_rpc(fake_omp, tmp_path):
    client = Client(fake_omp("one", "two"), tmp_path, "--mode", "rpc")
    client.until(type="ready")
    before = client.ask(type="get_state")["data"]
    for prompt in ("first", SECOND_PROMPT):
        client.ask(type="prompt", message=prompt)
        client.until(type="agent_end")
    after = client.ask(type="get_state")["data"]
    assert answer(client.seen) == "two"
    assert [frame["type"] for frame in client.seen].count("agent_start") == 2
    assert after["sessionFile"] == before["sessionFile"]
    points = client.ask(type="get_branch_messages")["data"]["messages"]
    assert all(point["entryId"] in Path(after["sessionFile"]).read_text() for point in points)
    point = points[int(os.environ.get("BRANCH", "0"))]
    assert client.ask(type="branch", entryId=point["entryId"])["data"]["text"] == point["text"]
    client.process.kill()
    client.process.wait()


def test_acp(fake_omp, tmp_path):
    client = Client(fake_omp("one"), tmp_path, "acp")

    def call(method, **params):
        return client.ask(jsonrpc="2.0", method=method, params=params)["result"]

    call("initialize", protocolVersion=1, clientCapabilities={})
    session = call("session/new", cwd=str(tmp_path), mcpServers=[])["sessionId"]
    prompt = [{"type": "text", "text": SECOND_PROMPT}]
    assert call("session/prompt", sessionId=session, prompt=prompt)["stopReason"] == "end_turn"
    assert {frame["params"]["sessionId"] for frame in client.seen if "params" in frame} == {session}
    client.process.terminate()
    client.process.wait()
