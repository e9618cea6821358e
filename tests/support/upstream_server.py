"""A scripted MCP server with no SDK, so that it can be as sloppy as real ones are.

Its folder holds `script.json`, which it reads anew for each request, and `heard.jsonl`, to which
it adds all that it gets. A tool does what its `do` says, and by default echoes its arguments.
"""

import itertools
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

FOLDER = Path(sys.argv[1])
SLEEPER = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(60)"
writing, numbers, answers = threading.Lock(), itertools.count(9000), {}


def script():
    return json.loads((FOLDER / "script.json").read_text("utf-8"))


def write(data):
    with writing:
        sys.stdout.buffer.write(data + b"\n")
        sys.stdout.buffer.flush()


def send(**frame):
    write(json.dumps({"jsonrpc": "2.0"} | frame).encode())


def text(value):
    return {"content": [{"type": "text", "text": json.dumps(value, ensure_ascii=False)}]}


def ask(params, question):
    """Twice, to show that a call can take several rounds."""
    if script().get("modern"):
        got = json.loads(params.get("requestState", "[]"))
        got += params.get("inputResponses", {}).values()
        more = {"inputRequests": {"theirs": question}, "requestState": json.dumps(got)}
        return text(got) if len(got) == 2 else {"resultType": "input_required"} | more
    got = []
    for number in itertools.islice(numbers, 2):
        answers[number] = queue.Queue()
        send(id=number, **question)
        answer = answers[number].get()
        got.append(answer.get("result") or answer["error"])
    return text(got)


def call(request_id, params):
    tool = next(it for it in script()["tools"] if it["name"] == params["name"])
    arguments = params["arguments"]
    for notice in tool.get("notices", ()):
        token = {"progressToken": params.get("_meta", {}).get("progressToken")}
        send(method=notice["method"], params=notice.get("params", {}) | token)
    match tool.get("do"):
        case "hang":
            return None
        case "die":
            os._exit(3)
        case "ask":
            return ask(params, tool["question"])
        case "error":
            return send(id=request_id, error=tool["error"])
        case "raw":
            return write(tool["line"].replace("ID", str(request_id)).encode("latin-1"))
        case "large":
            return {"content": [{"type": "text", "text": "word " * (arguments["bytes"] // 5)}]}
        case "environment":
            return text(sorted(os.environ))
        case "spawn":
            quiet = {"stdin": subprocess.DEVNULL, "start_new_session": arguments["detached"]}
            return text(
                [os.getpid(), subprocess.Popen([sys.executable, "-c", SLEEPER], **quiet).pid]
            )
    return tool.get("result") or text(arguments)


def list_tools(params):
    for notice in script().get("before_list", ()):
        send(**notice)
    start, size = int(params.get("cursor", 0)), script().get("page", 1000)
    ours = ("do", "result", "question", "notices", "error", "line")
    tools = [{k: v for k, v in it.items() if k not in ours} for it in script()["tools"]]
    more = {"nextCursor": str(start + size)} if start + size < len(tools) else {}
    return {"tools": tools[start : start + size]} | more


def serve(request):
    method, params, plan = request["method"], request.get("params", {}), script()
    offered = {"tools": {"listChanged": True}} | plan.get("capabilities", {})
    hello = {"capabilities": offered, "instructions": plan.get("instructions")}
    if plan.get("mute") or method == "subscriptions/listen":
        return
    if method == "initialize" and not plan.get("modern"):
        result = hello | {"protocolVersion": plan.get("revision", "2025-11-25")}
    elif method == "server/discover" and plan.get("modern"):
        result = hello | {"supportedVersions": ["2026-07-28"]}
    elif method == "tools/list":
        result = list_tools(params)
    elif method == "tools/call":
        result = call(request["id"], params)
    elif method in plan.get("answers", {}):
        result = plan["answers"][method]
    else:
        result = send(id=request["id"], error={"code": -32601, "message": "Method not found"})
    if result is not None:
        send(id=request["id"], result=result)


if script().get("stubborn"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
write(b"Starting up, and saying so in the wrong place")
for line in sys.stdin.buffer:
    with (FOLDER / "heard.jsonl").open("ab") as heard:
        heard.write(line)
    frame = json.loads(line)
    if "method" not in frame:
        answers[frame["id"]].put(frame)
    elif "id" in frame:
        threading.Thread(target=serve, args=[frame], daemon=True).start()
if script().get("stubborn"):
    time.sleep(60)
