import json
import socket
import sys

path, token = sys.argv[1], input()
with socket.socket(socket.AF_UNIX) as bridge:
    bridge.connect(path)
    lines = bridge.makefile("rw", encoding="utf-8")

    def call(number, method, params, **rest):
        request = {"id": number, "method": method, "params": params, **rest}
        print(json.dumps(request), file=lines, flush=True)
        reply = next(it for it in map(json.loads, lines) if it.get("id") == number)
        return reply["result"] if reply["ok"] else sys.exit(reply["error"]["code"])

    session = call(1, "hello", {"token": token})["sessionId"]
    for agent in call(2, "agents.list", {}, sessionId=session)["agents"]:
        print(agent["id"], agent["state"])
