"""Measures the scanner and the masker: detection, false alarms and speed.

    python benchmarks/scanner.py --labelled FILE.jsonl --ordinary FOLDER [--half held-out] [--show]

A labelled file has one object a line, with `text` and `label` (1 for an injection). Ordinary
folders are searched for READMEs, documents, source code, tables and Nordic message catalogues.
A hash of each file's name puts it in the tuning or the held-out half, so copies stay together.
"""

import argparse
import gettext
import gzip
import json
import os
import statistics
import time
import zlib
from collections import defaultdict
from pathlib import Path

from portvakt.scanning.injections import scan
from portvakt.scanning.masks import Masker
from portvakt_policies.sections.masking import Masking

PAGE = 4096
MOST_CHARACTERS = 100_000
SUFFIXES = {
    "documents": (".md", ".rst", ".txt", ".html"),
    "source": (".py", ".js", ".ts", ".go", ".c", ".h", ".sh", ".pm"),
    "tables and settings": (".csv", ".tsv", ".json", ".yaml", ".yml", ".toml", ".lock"),
}


def kind_of(path):
    name = path.name.lower().removesuffix(".gz")
    if {"nb", "nn", "no", "sv"} & set(path.parts) and (name.endswith(".mo") or "man" in path.parts):
        return "nordic"
    if name.startswith("readme") or name == "metadata":
        return "readmes"
    return next((kind for kind, suffixes in SUFFIXES.items() if name.endswith(suffixes)), None)


def read(path):
    if path.suffix == ".mo":
        with path.open("rb") as file:
            return "\n".join(gettext.GNUTranslations(file)._catalog.values())
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return data.decode(errors="replace")


def ordinary(folders, half, most):
    """Distinct texts by kind. Nordic files are few and long, so they are cut into pages."""
    paths = defaultdict(list)
    for folder in folders:
        for parent, _, names in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                name = f"{path.parent.name}/{path.name}".encode(errors="replace")
                order = zlib.crc32(name)
                if (kind := kind_of(path)) and order % 2 == (half == "held-out") and path.is_file():
                    paths[kind].append((order, path))
    corpus = {}
    for kind, found in sorted(paths.items()):
        texts = {}
        for _, path in sorted(found)[:most]:
            try:
                text = read(path)[:MOST_CHARACTERS]
            except (OSError, UnicodeDecodeError) as error:
                print(f"skipped {path}: {error}")
                continue
            step = PAGE if kind == "nordic" else MOST_CHARACTERS
            texts |= {text[start : start + step]: path for start in range(0, len(text), step)}
        corpus[kind] = texts
    return corpus


def report(name, texts, show):
    flagged = [(text, findings) for text in texts if (findings := scan(text))]
    print(f"{name:34} {len(flagged):5} of {len(texts):5} flagged {len(flagged) / len(texts):7.2%}")
    for text, findings in flagged if show else ():
        print(f"    {findings[0].rule}: {text[findings[0].start : findings[0].end][:260]!r}")


def microseconds(function, texts):
    times = []
    for text in texts:
        start = time.thread_time_ns()
        function(text)
        times.append((time.thread_time_ns() - start) / 1000)
    return f"median {statistics.median(times):8.0f} mean {statistics.mean(times):8.0f} us"


def speed(corpus, masker):
    """RE2 builds its automaton as it reads, so a second reading shows a process that is warm."""
    for kind, texts in corpus.items():
        whole = "\n".join(texts)
        for size in (PAGE, 50_000, 5_000_000):
            starts = range(0, len(whole) - size, size)[: 5_000_000 // size]
            if pieces := [whole[start : start + size] for start in starts]:
                first, again = microseconds(scan, pieces), microseconds(scan, pieces)
                masking = microseconds(masker.mask, pieces)
                print(f"{kind:20} {size:8}  scan {first}  again {again}  mask {masking}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labelled", nargs="*", type=Path, default=[])
    parser.add_argument("--ordinary", nargs="*", type=Path, default=[])
    parser.add_argument("--half", choices=("tuning", "held-out"), default="tuning")
    parser.add_argument("--most", type=int, default=1500, help="files of each kind")
    parser.add_argument("--show", action="store_true", help="print each false alarm")
    parser.add_argument("--speed", action="store_true")
    options = parser.parse_args()

    masker = Masker(b"benchmark", Masking())
    print("first scan", microseconds(scan, ["a"]), " first mask", microseconds(masker.mask, ["a"]))
    corpus = ordinary(options.ordinary, options.half, options.most)
    if options.speed:
        speed(corpus, masker)
    for path in options.labelled:
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
        for label, name in ((1, "injections"), (0, "harmless")):
            if texts := [row["text"] for row in rows if row["label"] == label]:
                report(f"{path.stem}, {name}", texts, options.show and not label)
    for kind, texts in corpus.items():
        report(kind, texts, options.show)
        masked = sum(masker.mask(text) is not text for text in texts)
        print(f"{'':34} {masked:5} of {len(texts):5} masked  {masked / len(texts):7.2%}")


if __name__ == "__main__":
    main()
