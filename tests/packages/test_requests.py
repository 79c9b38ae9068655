"""What the model was sent. Each test holds on the fake and on real omp."""

import subprocess

import pytest

from ompkit import FakeOmpError

APIS = ["openai-completions", "anthropic-messages", "openai-responses"]


@pytest.mark.parametrize("api", APIS)
def test_a_thread_has_one_shape(fake_omp, tmp_path, api):
    (tmp_path / "a.txt").write_text("one\n")
    calls = [
        {"name": "bash", "args": {"command": "make"}, "result": "2 failed\n", "takes_ms": 50},
        {"name": "read", "args": {"path": "a.txt"}},
    ]
    omp = fake_omp(
        {"when": {"prompt": {"matches": "^Fix it[.]$"}}, "text": "Looking.", "tool": calls},
        {"when": {"tool": "bash", "result": {"lacks": "failed"}}, "text": "Never."},
        {"when": {"tool": "bash", "result": "2 failed"}, "thinking": "Hm.", "text": "結論"},
        {"when": {"prompt": {"lacks": "Fix"}}, "text": "Bye."},
        scenario={"api": api},
        allow_unused=True,
    )
    chat = omp.converse("Fix it.", "Thanks.", cwd=tmp_path)
    assert chat.answer == "Bye."
    assert [(it.model, it.api, len(it.messages)) for it in omp.requests] == [
        ("mock/m1", api, length) for length in (1, 4, 6)
    ]
    thread = omp.requests[-1].messages
    # The slower call comes first, and so does its result.
    assert [(it.tool, it.text) for it in thread[2:4]] == [
        (call.name, call.result) for call in chat.tool_calls
    ]
    assert [(it.role, it.text) for it in thread[:2] + thread[4:]] == [
        ("user", "Fix it."),
        ("assistant", "Looking."),
        ("assistant", "結論"),
        ("user", "Thanks."),
    ]
    made = thread[1].tool_calls
    assert [{"name": it.name, "args": it.args} for it in made] == [
        {"name": it["name"], "args": it["args"]} for it in calls
    ]
    assert [it.id for it in made] == [it.tool_call_id for it in thread[2:4]]


def test_subagents_and_side_requests_are_told_apart(fake_omp, tmp_path):
    task = {"context": "Demo.", "tasks": [{"name": "Kid", "task": "Count."}]}
    child = {"name": "Kid", "reply": [{"tool": {"name": "yield", "args": {"data": {"n": 1}}}}]}
    omp = fake_omp(
        {"error": {"status": 500, "message": "Down."}},
        {"tool": {"name": "task", "args": task}},
        "One.",
        scenario={"child": [child], "settings": {"background": False, "retry_delay_ms": 1}},
    )
    subprocess.run(["omp", "-p"], input=b"Count.\n", cwd=tmp_path, check=True)
    assert [request.subagent for request in omp.requests] == [None] * 3
    assert [message.text for message in omp.requests[1].messages] == ["Count.\n"]
    [request] = omp.requests_of("Kid")
    if omp.player == "real":
        assert "Count." in request.messages[0].text
        assert "retry" in [request.purpose for request in omp.side_requests]
    else:
        for read in lambda: request.messages, lambda: request.system, lambda: omp.side_requests:
            with pytest.raises(FakeOmpError, match="real omp with `real_only=True`"):
                read()
