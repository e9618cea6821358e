"""Every snippet of docs/python.md is a file, named in its first line, and is run."""

import os
import re
import subprocess
import sys

from portvakt.harness import Connection
from tests.support.needs import ROOT
from tests.support.server import cli


def test_the_snippets_work_together(tmp_path, monkeypatch):
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page, re.S | re.M)
    files = {code.split("\n")[0].removeprefix("# "): code for kind, code in blocks if kind != "sh"}
    scripts = {"app.py", "sign_in.py", "shop_server.py"}
    assert files.keys() == scripts | {"stock.py", "prices.py", "policy.toml"}
    monkeypatch.chdir(tmp_path)
    for name, code in files.items():
        (tmp_path / name).write_text(code, encoding="utf-8")

    def output_of(script):
        return subprocess.check_output([sys.executable, script], text=True, timeout=120)

    (command,) = [code for kind, code in blocks if kind == "sh"]
    assert '"count": 12' in cli(*command.split()[1:]).stdout
    assert "49.90 becomes 9.90" in output_of("app.py")
    bound = os.environ | {"PORTVAKT_TOKEN": output_of("sign_in.py").strip()}
    with Connection([sys.executable, "shop_server.py"], bound) as server:
        server.initialize()
        assert server.call("count_stock", item="anchor").data == {"count": 0}
        assert "lacks the permission" in server.call("set_price", item="rope", price="40").text
