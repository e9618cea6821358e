"""Files that other programs run, or that steer an agent."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from portvakt_tools.files import system
from portvakt_tools.files.places import Places, folded

_GIT = r"""[^/]*\.git \.githooks \.husky \.gitconfig \.gitmodules \.gitattributes \.config/git
    \.hg \.hgrc \.pre-commit-config\.ya?ml \.?lefthook(-local)?\.(ya?ml|toml|json)"""
_START_UP = r"""\.(ba|z|k|c|tc|mk)shrc(\.[^/]+)? \.bash_(profile|login|logout|aliases)
    \.[xz]?profile \.z(shenv|login|logout) \.log(in|out) \.oh-my-zsh \.envrc \.pam_environment
    \.x(initrc|session|sessionrc) \.tmux\.conf \.ssh/[^/]+ \.local/bin \.?mise(\.local)?\.toml
    \.config/(fish|nushell|zsh|autostart|systemd|environment\.d|direnv) config\.fish profile\.d
    ([^/]*_)?profile\.ps1 launch(agents|daemons) start\ menu/programs/startup crontabs?
    cron\.(d|hourly|daily|weekly) (site|user)customize\.py site-packages/[^/]+\.pth
    (bin|scripts)/activate(\.[^/]+)? \.(npm|yarn)rc(\.yml)? \.pnpmfile\.cjs pip\.(conf|ini)
    \.cargo/config(\.toml)? \.(gdb|lldb)init \.pdbrc \.rprofile \.ipython"""
_CI = r"""\.(github|gitea|forgejo)/(workflows|actions) \.gitlab-ci\.ya?ml \.gitlab/ci \.circleci
    \.buildkite \.woodpecker \.(travis|drone|cirrus|woodpecker)\.ya?ml jenkinsfile
    \.?(azure-pipelines|bitbucket-pipelines|appveyor|cloudbuild|buildspec)\.ya?ml"""
_EDITORS = r"""\.vscode \.idea \.run \.zed \.devcontainer(\.json)? [^/]*\.code-workspace
    [^/]*\.sublime-(project|build) [._](g?vim|ex|nvim)rc \.vim \.nvim\.lua \.config/(nvim|zed)
    \.emacs(\.d)? \.dir-locals\.el user/(settings|tasks|keybindings)\.json"""
_AGENTS = r"""\.(claude|cursor|codex|gemini|windsurf|codeium|continue|roo|kiro|amazonq|junie)
    \.(agents|opencode|claude-plugin) \.claude\.json claude_desktop_config\.json opencode\.jsonc?
    \.?mcp\.json [^/]*mcp[_-](config|settings)\.json \.(cursor|windsurf|cline|roo)rules \.roomodes
    (claude|agents?|gemini|qwen)(\.local|\.override)?\.md skill\.md copilot-instructions\.md
    \.github/(instructions|prompts|agents|chatmodes|hooks|skills) \.aider\.conf\.yml \.goosehints
    \.rules portvakt\.toml site-packages/portvakt[^/]*"""
_NAMES = re.split(r"(?<!\\)\s+", " ".join((_GIT, _START_UP, _CI, _EDITORS, _AGENTS)))
_PATTERN = f"/(?:{'|'.join(_NAMES)})/"
# An agent's own checkouts are ordinary projects.
_CHECKOUT = r"/\.(?:claude|cursor|codex)/worktrees/"

_OFTEN_LINKED = (
    *(".git/hooks", ".git/config", ".githooks", ".husky", ".github/workflows", ".gitlab-ci.yml"),
    *(".github/copilot-instructions.md", ".vscode", ".claude", ".cursor", ".cursorrules"),
    *(".mcp.json", "CLAUDE.md", "AGENTS.md", "GEMINI.md", ".envrc", ".gitconfig", ".vimrc"),
    *(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile"),
)
_HOOKS_PATH = r'(?im)^[ \t]*hookspath[ \t]*=[ \t]*"?([^"\r\n]+)'


def is_named_as_code(path: str) -> bool:
    path = re.sub(_CHECKOUT, "/", folded(path).replace(os.sep, "/"))
    return re.search(_PATTERN, path) is not None


def is_linked_as_code(real: str, places: Places) -> bool:
    """Whether a hook, start-up or instruction file above this path leads to it, or into it."""
    folders = {os.path.expanduser("~")}
    folder = real
    while folder != (folder := os.path.dirname(folder)) and places.contains(folder):
        folders.add(folder)
    changed = folded(real)
    targets = (folded(target) for folder in folders for target in _link_targets(folder))
    return any(changed.startswith(target) or target.startswith(changed) for target in targets)


def _link_targets(folder: str) -> Iterator[str]:
    prefix = os.path.join(folder, "")
    for name in _OFTEN_LINKED:
        path = prefix + name
        # `exists` would cost an exception for each of the many that are absent.
        if not os.access(path, os.F_OK, follow_symlinks=os.name == "nt"):
            continue
        if os.path.islink(path):
            yield os.path.realpath(path)
        with suppress(OSError):
            if name == ".git/config" and os.path.isfile(path):
                with open(path, "rb") as config:
                    for hooks in re.findall(_HOOKS_PATH, os.fsdecode(config.read(65536))):
                        yield os.path.realpath(prefix + hooks.strip())
            elif os.path.isdir(path):
                with os.scandir(path) as entries:
                    links = [entry.path for entry in entries if entry.is_symlink()]
                yield from (system.real_path(link) or os.path.realpath(link) for link in links)
