import json
import subprocess


def test_a_prompt_is_answered(fake_omp):
    omp = fake_omp("Looks good.")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([omp.path, "--mode", "rpc"], **pipes) as process:
        frames = map(json.loads, process.stdout)
        assert next(frames)["type"] == "ready"
        print(json.dumps({"type": "prompt", "message": "Review."}), file=process.stdin, flush=True)
        end = next(it for it in frames if it["type"] == "agent_end" and it.get("isTerminal", True))
    assert end["messages"][-1]["content"][0]["text"] == "Looks good."
    assert omp.prompts == ["Review."]
