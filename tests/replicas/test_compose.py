"""compose.yaml, as Compose reads it, with its commands run as plain processes."""

import json
import os
import re
import subprocess
import sys
from base64 import b64encode
from contextlib import ExitStack

from tests.support.http import Client, HttpServer
from tests.support.needs import ROOT, program
from tests.support.nginx import Balancer
from tests.support.server import cli


def configured(tmp_path, **variables):
    (tmp_path / "env").write_text("".join(f"{name}={it}\n" for name, it in variables.items()))
    command = [program("docker-compose"), "--env-file", tmp_path / "env", "config", "--format=json"]
    return subprocess.run(command, cwd=ROOT, env={}, capture_output=True, text=True, check=False)


def test_there_is_no_default_secret(tmp_path):
    secrets = {"OWNER_PASSWORD": "a", "SERVER_PASSWORD": "b", "SIGNING_KEY": "c"}
    for name in secrets:
        refused = configured(tmp_path, **secrets | {name: ""})
        assert refused.returncode and name in refused.stderr


def test_its_commands_serve_calls_through_its_balancer(postgres, tmp_path):
    key = b64encode(os.urandom(32)).decode()
    done = configured(tmp_path, OWNER_PASSWORD="owners", SERVER_PASSWORD="servers", SIGNING_KEY=key)
    services = json.loads(done.stdout)["services"]
    postgres.sql(postgres.url(), "CREATE ROLE portvakt_owner LOGIN SUPERUSER")
    place = postgres.new_database("OWNER portvakt_owner").partition("@")[2]

    def here(service):
        env = services[service]["environment"]
        url = env["PORTVAKT_DATABASE_URL"].replace("postgres/portvakt", place)
        words = [
            it.replace("/etc/portvakt", str(ROOT / "deploy")) for it in services[service]["command"]
        ]
        return words, env | {"PORTVAKT_DATABASE_URL": url}

    command, env = here("setup")
    cli(*command, env=env)
    with ExitStack() as stack:
        replicas = []
        for name in ("replica-1", "replica-2"):
            command, env = here(name)
            assert "owners" not in str(env) and command[-2:] == ["--http", "0.0.0.0:8000"]
            server = HttpServer(*command[1:-2], command=command[0], env=env)
            replicas.append(stack.enter_context(server))
        balancer = stack.enter_context(Balancer(tmp_path, [it.port for it in replicas]))
        holder = ("--agent", "support", "--customer", "1")
        token = cli("token", "issue", *command[1:3], *holder, env=env).stdout.strip()
        with Client(balancer.url, token) as client:
            assert {client.call("get_order_history").outcome for _ in range(6)} == {"done"}
        assert all(balancer.served_by(it.port) for it in replicas)

        dockerfile = (ROOT / "Dockerfile").read_text(encoding="utf-8")
        check = json.loads(re.search(r"HEALTHCHECK .*\n *CMD (.*)", dockerfile)[1])[-1]
        healthy = [sys.executable, "-c", check.replace("8000", str(replicas[0].port))]
        assert subprocess.run(healthy, check=False).returncode == 0
    assert subprocess.run(healthy, capture_output=True, check=False).returncode == 1
    cli("audit", "verify", env=env)
