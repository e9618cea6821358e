"""The file tools with real masks, called as the server calls them."""

import json
import os
from pathlib import Path

from portvakt.scanning.masks import Masker
from portvakt_policies.policy import Policy
from portvakt_tools.contract import Context, Supplies
from portvakt_tools.files import build

CONTEXT = Context("call")


class Desk:
    def __init__(self, *folders, protected=(), policy=None, **settings):
        policy = Policy.model_validate({"files": settings} | (policy or {}))
        masks = Masker(b"k" * 32, policy.masking)
        supplies = Supplies(policy, {}, folders, protected, Path(os.devnull), masks)
        self.tools = {tool.name: tool for tool in build(supplies)}
        self.done = []

    async def plan(self, name, **values):
        tool = self.tools[name]
        values = {key: str(v) if isinstance(v, Path) else v for key, v in values.items()}
        arguments, _ = tool.parse(values)
        await tool.find_targets(arguments, CONTEXT)
        return await tool.plan(arguments, CONTEXT)

    async def apply(self, name, plan):
        result = await self.tools[name].apply(plan, CONTEXT)
        if plan.undoable:
            self.done.append((name, json.loads(json.dumps(plan.receipt)), plan.snapshots))
        return result

    async def call(self, name, **values):
        return await self.apply(name, await self.plan(name, **values))

    async def text(self, name, **values):
        return (await self.call(name, **values)).text

    async def read(self, path, **values):
        return await self.text("read_text_file", path=path, **values)

    async def write(self, path, content, **values):
        return await self.call("write_file", path=path, content=content, **values)

    async def edit(self, path, old, new, **values):
        edits = [{"oldText": old, "newText": new}]
        return await self.call("edit_file", path=path, edits=edits, **values)

    async def undo(self, change=None):
        name, receipt, snapshots = change or self.done.pop()
        await self.tools[name].undo(receipt, snapshots, CONTEXT)


def fill(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def picture(root):
    """Everything about a tree that undo promises to restore."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            held = os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes()
            found[str(path.relative_to(root))] = (path.lstat().st_mode, held)
    return found
