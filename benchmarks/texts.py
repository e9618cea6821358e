"""Seeded, made-up files that look like what people keep."""

import random
import sysconfig
from functools import cache
from pathlib import Path

_NORWEGIAN = (
    "og i det på som er en til å han av for med at var de ikke den har jeg om et men så seg hun "
    "hadde fra vi du kan da ble ut skal vil ham etter over ved også bare eller sa nå dette noe "
    "være meg mot opp der når inn dem kunne andre blir alle noen sin må selv sier år før været "
    "møte søknad kjøp årsrapport lønn høsten regnskap styret prosjektet Ålesund Tromsø kommunen"
)


@cache
def _english() -> str:
    from pydoc_data.topics import topics

    return "".join(topics.values()).encode("ascii", "ignore").decode()


@cache
def _source_code() -> str:
    files = sorted(Path(sysconfig.get_path("stdlib"), "asyncio").glob("*.py"))
    return "".join(file.read_text(encoding="utf-8") for file in files)


def text(kind: str, size: int, chooser: random.Random) -> str:
    """About `size` bytes of `english` (Python's manual), `code` (its library) or `norwegian`."""
    if kind == "norwegian":
        words = _NORWEGIAN.split()
        lines = (" ".join(chooser.choices(words, k=14)).capitalize() for _ in range(size // 50))
        return ".\n".join(lines).encode()[:size].decode(errors="ignore")
    whole = _english() if kind == "english" else _source_code()
    whole *= size // len(whole) + 2
    start = chooser.randrange(len(whole) - size)
    return whole[start : start + size]


def write_files(folder: Path, kinds: list[str], size: int, count: int) -> dict[str, str]:
    chooser = random.Random(size)
    files = {}
    for number in range(count):
        kind = kinds[number % len(kinds)]
        path = folder / f"{kind}-{size}-{number}.txt"
        files[str(path)] = text(kind, size, chooser)
        path.write_text(files[str(path)], encoding="utf-8")
    return files
