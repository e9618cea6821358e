"""The manual's examples load, parse and run, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import click
import pytest
from markdown_it import MarkdownIt

from portvakt.authoring.cases import Cases
from portvakt.cli.main import main
from portvakt.harness import PORTVAKT
from portvakt_policies.loading import load_policy
from tests.support.server import eventually, rows

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, ROOT / "examples" / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MARKDOWN = MarkdownIt("commonmark").enable("table")
# To the end of the line, or to where a shell would start something else.
COMMAND = re.compile(r"(?:^|[\s(])portvakt ((?:(?!\s[#>|&])[^\n);])*)", re.M)


def tokens(page, *kinds):
    for block in MARKDOWN.parse(page.read_text("utf-8")):
        yield from (it for it in (block, *(block.children or ())) if it.type in kinds)


def each(find):
    """One case for each thing that `find` yields on each page."""
    cases = [
        pytest.param(page, found, id=f"{page.relative_to(ROOT).as_posix()}-{number}")
        for page in PAGES
        for number, found in enumerate(find(page), 1)
    ]
    assert cases
    return cases


def toml_blocks(page):
    return [it.content for it in tokens(page, "fence") if it.info == "toml"]


@pytest.mark.parametrize(("page", "text"), each(toml_blocks))
def test_each_toml_example_loads(page, text, tmp_path):
    file = tmp_path / "example.toml"
    if "[[case]]" in text:
        assert Cases.model_validate(tomllib.loads(text)).case
    else:
        whole = re.search("^extends =", text, re.M)
        file.write_text(text if whole else f'extends = "full"\n{text}', "utf-8")
        assert load_policy(str(file)).policy.agents


def command_lines(page):
    for it in tokens(page, "fence", "code_inline"):
        if it.info in ("", "sh", "console"):
            for line in COMMAND.findall(it.content.replace("\\\n", " ")):
                yield line, it.type == "code_inline"


def check_command(line, *, may_be_partial=False):
    """Raises a UsageError. Values are not judged, since most stand for the reader's own."""
    words = shlex.split(re.sub(r"[\[\]]", "", line))
    context = click.Context(main)
    while isinstance(context.command, click.Group) and words and not words[0].startswith("-"):
        name, command, words = context.command.resolve_command(context, words)
        context = click.Context(command, context, name, **command.context_settings)
    try:
        given, extra, _ = context.command.make_parser(context).parse_args(list(words))
    except click.BadOptionUsage as error:
        # Running text may name an option without its value.
        if may_be_partial and error.option_name == words[-1]:
            return
        raise
    if extra:
        raise click.UsageError(f"Unexpected arguments: {extra}")
    for parameter in context.command.params:
        is_given = isinstance(value := given.get(parameter.name), str | tuple | list) and value
        if parameter.required and not is_given and not may_be_partial:
            raise click.MissingParameter(param=parameter)


@pytest.mark.parametrize(("page", "found"), each(command_lines))
def test_each_command_line_parses(page, found):
    line, is_in_running_text = found
    check_command(line, may_be_partial=is_in_running_text)


@pytest.mark.parametrize(
    "line",
    ["aprove ID", "audit lst", "audit list --everything", "reject ID", "approve", "undo A B"],
)
def test_a_wrong_command_line_would_be_noticed(line):
    with pytest.raises(click.UsageError):
        check_command(line)


def anchors(page):
    """As GitHub makes them."""
    blocks, seen = MARKDOWN.parse(page.read_text("utf-8")), Counter()
    for at, block in enumerate(blocks):
        if block.type == "heading_open":
            title = "".join(it.content for it in blocks[at + 1].children)
            anchor = re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_relative_links_and_anchors_resolve(page):
    broken = []
    for it in tokens(page, "link_open", "image"):
        link = urlsplit(it.attrs.get("href") or it.attrs["src"])
        target = page.parent / unquote(link.path) if link.path else page
        if not link.scheme and (
            not target.exists() or (link.fragment and unquote(link.fragment) not in anchors(target))
        ):
            broken.append(link.geturl())
    assert broken == []


@pytest.mark.skipif(sys.platform == "win32", reason="it is written for a POSIX shell")
def test_the_terminal_walk_through_deletes_a_file_and_brings_it_back(tmp_path):
    (block,) = (it.content for it in tokens(README, "fence") if "mkdir trial" in it.content)
    prepare, read, delete, *deciding = block.splitlines()
    file = tmp_path / "trial" / "list.txt"
    keyboard, terminal = os.openpty()
    environment = {name: it for name, it in os.environ.items() if name != "PORTVAKT_APPROVAL_WAIT"}

    def begin(line):
        return subprocess.Popen(
            ["sh", "-c", f'portvakt() {{ exec {shlex.join(PORTVAKT)} "$@"; }}\n{line}'],
            cwd=tmp_path,
            env=environment,
            stdin=terminal,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )

    def finish(process):
        said, _ = process.communicate(timeout=60)
        assert process.returncode == 0, said
        return said

    try:
        finish(begin(prepare))
        assert "Buy milk" in finish(begin(read))
        with begin(delete) as waiting:
            (held,) = eventually(lambda: rows("approvals"))
            listing, approve, undo, verify = (it.replace("ID", held["id"], 1) for it in deciding)
            assert held["id"] in finish(begin(listing))
            assert file.exists()
            os.write(keyboard, b"y\n")
            finish(begin(approve))
            assert f"`portvakt approve {held['id']}`" in finish(waiting)
        assert not file.exists()
        os.write(keyboard, b"y\n")
        finish(begin(undo))
        assert file.read_text() == "Buy milk\n"
        assert "Verified" in finish(begin(verify))
    finally:
        os.close(keyboard)
        os.close(terminal)
