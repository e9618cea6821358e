import json

from portvakt.harness import Connection
from portvakt.hosts.config_file import ConfigFile
from portvakt.hosts.known import HOSTS, Machine


def path_of(host):
    return HOSTS[host].user_file(Machine())


def put(host, content):
    if isinstance(content, dict):
        content = json.dumps(content, indent=2)
    (path := path_of(host)).parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def servers(host):
    return ConfigFile(HOSTS[host], path_of(host)).servers


def launch(entry):
    """As a desktop host does: in the root folder, with next to no environment."""
    environment = Machine().bare_environment() | {"PORTVAKT_CONSOLE": "off"} | entry.get("env", {})
    server = Connection([entry["command"], *entry["args"]], environment, folder="/")
    server.initialize()
    return server
