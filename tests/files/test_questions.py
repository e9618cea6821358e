import pytest

from tests.files.desk import Desk, fill


async def rules(desk, name="write_file", **values):
    content = {"content": "new"} if name == "write_file" else {}
    plan = await desk.plan(name, **values, **content)
    return [question.rule for question in plan.facts.concerns]


@pytest.mark.parametrize(
    "path",
    [
        ".git/hooks/pre-commit",
        ".GIT/Config",
        "sub/.git",
        "repo.git/hooks/update",
        ".husky/pre-push",
        ".bashrc",
        "home/.ZSHRC",
        ".config/fish/config.fish",
        ".envrc",
        ".github/workflows/ci.yml",
        ".gitlab-ci.yml",
        "Jenkinsfile",
        ".vscode/tasks.json",
        "a.code-workspace",
        ".mcp.json",
        ".cursor/rules/x.mdc",
        "claude_desktop_config.json",
        ".claude/settings.json",
        "docs/claude.md",
        "AGENTS.md",
        ".github/copilot-instructions.md",
        ".ssh/authorized_keys",
        ".claude/worktrees/x/.git/config",
    ],
)
async def test_writing_what_runs_code_asks(root, desk, path):
    [question] = (await desk.plan("write_file", path=path, content="x")).facts.concerns
    assert (question.rule, question.subjects) == ("runs-code", (f"folder:{(root / path).parent}",))


@pytest.mark.parametrize(
    "path",
    [
        "README.md",
        ".gitignore",
        "src/hooks/use.ts",
        "config",
        "profile.py",
        "docs/workflows/x.yml",
        ".github/ISSUE_TEMPLATE/bug.md",
        "docs/user-agents.md",
        ".claude/worktrees/x/main.py",
    ],
)
async def test_ordinary_files_do_not_ask(desk, path):
    assert await rules(desk, path=path) == []


@pytest.mark.parametrize(
    ("link", "target", "written"),
    [
        ("innocent", ".git/hooks", "innocent/pre-commit"),
        ("CLAUDE.md", "docs/notes.md", "CLAUDE.md"),
        ("CLAUDE.md", "docs/notes.md", "docs/notes.md"),
        (".git/hooks/pre-commit", "../../scripts/check", "scripts/check"),
        (".vscode", "editor", "editor/tasks.json"),
    ],
)
async def test_links_in_either_direction_ask(root, desk, link, target, written):
    (root / ".git/hooks").mkdir(parents=True)
    (root / link).symlink_to(target)
    assert await rules(desk, path=written) == ["runs-code"]
    assert await rules(desk, path="other.md") == []


async def test_a_hooks_folder_named_in_git_config_asks(root, desk):
    fill(root, {".git/config": "[core]\r\n\thooksPath = tools/git\r\n"})
    assert await rules(desk, path="tools/git/pre-commit") == ["runs-code"]


@pytest.mark.parametrize(
    ("source", "destination", "asked"),
    [
        ("staged/workflows/ci.yml", ".bashrc", ["runs-code"]),
        ("staged", ".github", ["runs-code"]),
        ("project/AGENTS.md", "notes.md", ["runs-code"]),
        ("project", "elsewhere", ["runs-code"]),
        ("staged", "elsewhere", []),
    ],
)
async def test_moves_ask_for_either_end_and_all_inside(root, desk, source, destination, asked):
    fill(root, {"staged/workflows/ci.yml": "", "project/AGENTS.md": ""})
    assert await rules(desk, "move_file", source=source, destination=destination) == asked


async def test_an_approved_move_lapses_if_the_folder_changes_inside(root, desk):
    fill(root, {"staged/workflows/ci.yml": "harmless"})
    first = await desk.plan("move_file", source="staged", destination=".github")
    await desk.write("staged/workflows/ci.yml", "harmful")
    second = await desk.plan("move_file", source="staged", destination=".github")
    assert first.precondition != second.precondition


@pytest.mark.parametrize("limit", ["max_snapshot_mb", "max_read_mb"])
async def test_what_cannot_be_kept_asks(root, limit):
    fill(root, {"t": "x" * 2000})
    desk = Desk(root, **{limit: 0.001})
    assert (
        await rules(desk, path="t") == await rules(desk, "delete_file", path="t") == ["no-snapshot"]
    )
    assert not (await desk.plan("delete_file", path="t")).undoable


async def test_an_overwrite_names_the_content_that_must_have_been_seen(root, desk):
    async def overwrites(path):
        return (await desk.plan("write_file", path=path, content="other")).facts.overwrites

    fill(root, {"t": "1\n2\n", "empty": ""})
    assert await overwrites("new") == await overwrites("empty") == ""
    [head] = (await desk.call("read_text_file", path="t", head=1)).seen
    assert (head.key, head.end, head.length) == (await overwrites("t"), 2, 4)
    [edited] = (await desk.edit("t", "2", "3")).seen
    assert (edited.key, edited.if_seen) == (await overwrites("t"), head.key)
    [written] = (await desk.write("t", "mine")).seen
    assert (written.key, written.end, written.if_seen) == (
        await overwrites("t"),
        written.length,
        "",
    )


async def test_the_approver_of_a_delete_sees_the_file(root, desk):
    fill(root, {"t": "minutes of the meeting"})
    plan = await desk.plan("delete_file", path="t")
    assert "minutes of the meeting" in await desk.tools["delete_file"].preview(plan)
