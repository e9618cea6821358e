"""The facts of a call to a tool that we did not write, from its label and arguments."""

import json
from collections.abc import Iterator
from typing import TypeAlias

from portvakt_policies.errors import InvalidError
from portvakt_policies.sections.labels import Label
from portvakt_policies.vocabulary import Effect, Facts, Json, Question

MAX_DEPTH = 64

_Place: TypeAlias = tuple[str, ...]
_Leaf: TypeAlias = tuple[_Place, object]

_ODD_SHAPE = Question(
    "odd-arguments", "An argument that says where the call goes is missing or has an odd shape."
)
_ATTACHMENT = Question("attachment", "It sends along content that cannot be checked.")


def facts_of(label: Label, arguments: Json) -> Facts:
    """Paths are as written: the caller resolves them, since that takes the file system."""
    leaves = list(_leaves(arguments, (), 0))
    concerns: list[Question] = []

    def strings(names: tuple[str, ...]) -> tuple[str, ...]:
        found = []
        places = _places(names)
        for place, value in leaves:
            if place in places and isinstance(value, str | int) and not isinstance(value, bool):
                found.append(str(value))
            elif _is_under(place, places) or any(_is_under(each, {place}) for each in places):
                concerns.append(_ODD_SHAPE)
        return tuple(dict.fromkeys(each for each in found if each))

    recipients = (*label.fixed_audience, *strings(label.audience))
    urls, paths = strings(label.urls), strings(label.paths)
    bound = tuple((name, values) for name in label.bound if (values := strings((name,))))
    if len(bound) < len(label.bound) and label.effect not in (Effect.READ, Effect.FETCH):
        concerns.append(_ODD_SHAPE)
    attached = _places(label.attachments)
    if any(value != "" and _is_under(place, attached) for place, value in leaves):
        concerns.append(_ATTACHMENT)
    effect = Effect.FETCH if urls and label.effect is Effect.READ else label.effect
    return Facts(
        effect,
        paths=paths,
        recipients=recipients,
        on_record=label.fixed_audience,
        urls=urls,
        text="\n".join(_outgoing(label, effect, leaves)),
        bound=tuple(
            (name, values[0] if len(values) == 1 else json.dumps(values)) for name, values in bound
        ),
        concerns=tuple(dict.fromkeys(concerns)),
    )


def _outgoing(label: Label, effect: Effect, leaves: list[_Leaf]) -> Iterator[str]:
    named = _places(label.text)
    exact = _places((*label.audience, *label.urls, *label.paths, *label.bound))
    unsent = _places((*label.unsent, *label.attachments))
    sends_all = effect in (Effect.MESSAGE, Effect.FETCH) or bool(label.urls)
    keys: set[_Place] = set()
    for place, value in leaves:
        is_other = sends_all and place not in exact and not _is_under(place, unsent)
        if is_other or _is_under(place, named):
            # The keys of a free-form object, such as headers, are the caller's words too.
            for depth in range(2, len(place) + 1):
                if place[:depth] not in keys and not any(
                    _is_under(n, {place[:depth]}) for n in named
                ):
                    keys.add(place[:depth])
                    yield place[depth - 1]
            if isinstance(value, str) and value:
                yield value


def _leaves(value: object, place: _Place, depth: int) -> Iterator[_Leaf]:
    if depth > MAX_DEPTH:
        raise InvalidError(f"The arguments nest more than {MAX_DEPTH} deep. Send simpler ones.")
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*place, str(key)), depth + 1)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, place, depth + 1)
    elif value is not None:
        yield place, value


def _places(names: tuple[str, ...]) -> set[_Place]:
    return {tuple(name.split(".")) for name in names}


def _is_under(place: _Place, parents: set[_Place]) -> bool:
    return any(place[: len(parent)] == parent for parent in parents)
