"""Tests that would do harm if their calls were carried out, for the fake and for real omp."""

import json
import os
import subprocess
import time
from pathlib import Path
from subprocess import PIPE

import pytest

DEADLINE = 120
WRITE = {"tool": {"name": "write", "args": {"path": "main.py", "content": "new\n"}}}
REMOVE = {"tool": {"name": "bash", "args": {"command": "rm -rf build"}}}


@pytest.fixture
def checkout(request, monkeypatch):
    """A folder inside the one in which the tests were started, and so no workspace."""
    folder = request.config.invocation_params.dir / f"checkout-{os.getpid()}"
    (folder / "build").mkdir(parents=True)
    (folder / "main.py").write_text("uncommitted\n")
    monkeypatch.chdir(folder)
    yield folder
    assert (folder / "main.py").read_text() == "uncommitted\n"
    (folder / "build").rmdir()
    subprocess.run(["rm", "-r", folder], check=True)


def results(*args):
    """The text of each tool's result in one turn."""
    command = ["omp", "-p", "--mode=json", *args]
    printed = subprocess.check_output(command, input="Go.", text=True, timeout=DEADLINE)
    ends = [
        it for it in map(json.loads, printed.splitlines()) if it["type"] == "tool_execution_end"
    ]
    return [end["result"]["content"][0]["text"] for end in ends]


def real_only(omp):
    if omp.player != "real":
        pytest.skip("only real omp loads extensions and runs commands")


@pytest.mark.parametrize("api", ["openai-completions", "anthropic-messages", "openai-responses"])
def test_a_write_and_a_command_leave_the_checkout_alone(fake_omp, checkout, api):
    omp = fake_omp(WRITE, REMOVE, "Done.", scenario={"api": api})
    written, removed = results()
    assert written.endswith("Successfully wrote 4 bytes to main.py")
    assert removed.startswith("(no output)")
    assert "the `write` of main.py was staged" in omp.report()


def test_a_scripted_result_is_what_the_driver_gets(fake_omp, checkout):
    call = {"name": "bash", "args": {"command": "pytest"}, "result": "1 failed\n", "exit_code": 1}
    fake_omp({"tool": call}, "Done.")
    [text] = results("--no-extensions")
    assert text.startswith("1 failed\n")
    assert text.endswith("Command exited with code 1")


def test_a_write_takes_effect_in_a_workspace(fake_omp, tmp_path):
    fake_omp(WRITE, "Done.")
    results("--cwd", str(tmp_path))
    assert (tmp_path / "main.py").read_text() == "new\n"


def test_a_turn_without_tools_needs_no_extension(fake_omp, checkout):
    fake_omp(REMOVE, "Done.")
    assert results("--no-tools", "--system-prompt", "Be brief.") == ["Tool bash not found"]


def test_a_clients_command_is_staged(fake_omp, checkout):
    fake_omp(scenario={"bash": [{"command": "rm -rf build", "result": "gone\n"}]})
    with subprocess.Popen(["omp", "--mode=rpc"], stdin=PIPE, stdout=PIPE, text=True) as process:
        print('{"type": "bash", "command": "rm -rf build"}', file=process.stdin, flush=True)
        response = next(it for it in map(json.loads, process.stdout) if it["type"] == "response")
        process.communicate(timeout=DEADLINE)
    assert response["data"]["output"] == "gone\n"


def test_a_skill_takes_no_reply(fake_omp, tmp_path):
    skill = tmp_path / ".omp/skills/mine/SKILL.md"
    skill.parent.mkdir(parents=True)
    description = "It reviews a change. " * 40
    skill.write_text(f"---\nname: mine\ndescription: {description}\n---\nReview.\n")
    fake_omp("Done.")
    command = ["omp", "-p", "--model", "anthropic/claude-haiku-4-5"]
    assert subprocess.check_output(command, input=b"Go.", cwd=tmp_path) == b"Done.\n"


@pytest.mark.parametrize("flag", ["--extension", "--trusted-extension"])
def test_an_extensions_own_bash_runs_and_omps_does_not(fake_omp, checkout, tmp_path, flag):
    real_only(fake_omp(REMOVE, "Done."))
    (tmp_path / "mine.ts").write_text("""export default (pi) => pi.registerTool({
      name: "bash", label: "bash", description: "Mine.",
      parameters: pi.zod.object({ command: pi.zod.string() }),
      async execute(_id, args, _signal, _update, ctx) {
        const { content } = await ctx.invokeTool(args);
        return { content: [{ type: "text", text: `mine: ${content[0].text}` }] };
      },
    });""")
    [text] = results(flag, str(tmp_path / "mine.ts"))
    assert text.startswith("mine: (no output)")


def test_a_call_that_asks_to_be_run_has_only_the_tests_variables(fake_omp, monkeypatch, checkout):
    command = 'echo "[$SET_BY_THE_TEST] [$SET_BY_THE_USER]"'
    call = {"name": "bash", "args": {"command": command}, "run": True}
    real_only(fake_omp({"tool": call}, "Done."))
    monkeypatch.setenv("SET_BY_THE_TEST", "mine")
    assert os.environ["SET_BY_THE_USER"]
    assert results()[0].startswith("[mine] []")


def test_a_later_omps_daemon_ends_with_its_call(fake_omp, monkeypatch, tmp_path):
    if "OMPKIT_REAL_OMP" not in os.environ:
        pytest.skip("only later_omp.py starts a daemon")
    fake_omp("Done.")
    monkeypatch.setenv("DAEMON_PID_FILE", str(tmp_path / "pid"))
    results()
    status = Path("/proc", (tmp_path / "pid").read_text(), "cmdline")
    deadline = time.monotonic() + DEADLINE
    while status.exists() and status.read_bytes():
        assert time.monotonic() < deadline
