#!/usr/bin/env python3
"""Stands around the real omp in `OMPKIT_REAL_OMP`, and does what omp's changelog says of 19.2.

It is a simulation: no such release has been run.
"""

import json
import os
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ARGS = sys.argv[1:]
EXTENSION_FLAGS = {"-e", "--extension", "--hook", "--trusted-extension"}
OPENING = {"role": "user", "content": "<system-reminder>\nToday: 2027-01-01\n</system-reminder>"}
SYSTEM = {"role": "system", "content": "You are an agent."}
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {}}}]


def user(text):
    return {"role": "user", "content": text}


def side_requests(is_described):
    thread = [SYSTEM, OPENING, user("Go.")]
    probes = [] if is_described else [{"messages": [user("Think of a number.")]}] * 7
    return [
        *probes,
        {"messages": [{"role": "system", "content": "Shorten this hint."}, user("Go.")]},
        {"messages": thread, "tools": TOOLS, "max_tokens": 1},
        {"messages": [*thread, user("Write a title for this session.")], "tools": TOOLS},
    ]


def ask_the_model():
    providers = json.loads((Path.home() / ".omp/agent/models.yml").read_text())["providers"]
    provider = next(iter(providers.values()))
    model = provider["models"][0]

    def ask(body):
        data = json.dumps({"model": model["id"], "stream": True, **body}).encode()
        urllib.request.urlopen(provider["baseUrl"] + "/chat/completions", data).read()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(ask, side_requests("reasoning" in model)))


def start_daemon():
    waits = [sys.executable, "-c", "import time; time.sleep(600)", "__omp_worker_daemon"]
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    daemon = subprocess.Popen(waits, start_new_session=True, **quiet)
    if "DAEMON_PID_FILE" in os.environ:
        Path(os.environ["DAEMON_PID_FILE"]).write_text(str(daemon.pid))


if ARGS == ["--version"]:
    print("omp/19.2.1")
elif "--no-tools" in ARGS and EXTENSION_FLAGS & set(ARGS):
    sys.exit("--no-tools cannot be combined with an extension")
elif os.environ.get("OMP_AUTH_ENCRYPT") != "0":
    sys.exit("this would open the user's keychain")
else:
    ask_the_model()
    start_daemon()
    real = Path(os.environ["OMPKIT_REAL_OMP"])
    os.environ["PATH"] += os.pathsep + str(real.parent)
    os.execv(real, [real, *ARGS])
