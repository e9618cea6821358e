import pytest

from tests.support.upstreams import Scripted, wrap


@pytest.fixture(scope="module")
def shared(request, tmp_path_factory):
    """One wrapped server with the module's TOOLS, for the tests that leave nothing behind."""
    folder = tmp_path_factory.mktemp("shared")
    upstream = Scripted(folder / "upstream", *request.module.TOOLS, page=4)
    env = {"PORTVAKT_HOME": str(folder / "home"), "PORTVAKT_APPROVAL_WAIT": "0"}
    # A code page that has few of the letters that the tests send.
    with wrap(upstream, env=env | {"LC_ALL": "C", "PYTHONIOENCODING": "cp1252"}) as host:
        host.upstream, host.env = upstream, env
        yield host
