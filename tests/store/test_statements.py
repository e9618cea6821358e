"""PostgreSQL has to accept each statement that is spelt out in the source, however rarely run."""

import ast
import importlib
import re
from pathlib import Path

import psycopg

import portvakt
from portvakt.store.postgres_dialect import translate

SOURCE = Path(portvakt.__file__).parent
STATEMENT = re.compile(r"SELECT .* FROM |INSERT INTO |UPDATE \w+ SET |DELETE FROM ", re.S)


def statements():
    """Those that are arguments of a call, and made of literals and their module's constants."""
    for path in sorted(SOURCE.rglob("*.py")):
        text = path.read_text(encoding="utf-8")
        if path.parent.name == "store" or not STATEMENT.search(text):
            continue
        module = ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts)
        names = vars(importlib.import_module(module))
        for node in ast.walk(ast.parse(text)):
            method = getattr(getattr(node, "func", None), "attr", "")
            if method in ("run", "run_many", "row", "rows", "stream") and node.args:
                try:
                    sql = eval(ast.unparse(node.args[0]), dict(names))
                except NameError:
                    continue
                if isinstance(sql, str) and STATEMENT.match(sql):
                    yield f"{module}:{node.lineno}", sql


def test_postgresql_can_prepare_every_statement(url, connect):
    connect()
    found = dict(statements())
    with psycopg.connect(url, autocommit=True) as connection:
        results = {at: connection.pgconn.prepare(b"", translate(sql)) for at, sql in found.items()}
    assert len(found) > 100
    assert {at: it.error_message for at, it in results.items() if it.error_message} == {}
