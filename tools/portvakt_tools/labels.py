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
    given = [(place, value) for place, value in leaves if value is not None and value != ""]
    urls = _values(given, label.urls)
    bound = {name: values for name in label.bound if (values := _values(given, (name,)))}
    effect = label.effect
    if effect is Effect.READ and (urls or _is_odd(given, label.urls)):
        effect = Effect.FETCH

    concerns = []
    unbound = len(bound) < len(set(label.bound)) and effect not in (Effect.READ, Effect.FETCH)
    if unbound or _is_odd(given, _destinations(label)):
        concerns.append(_ODD_SHAPE)
    attached = _places(label.attachments)
    if any(_is_under(place, attached) for place, _ in given):
        concerns.append(_ATTACHMENT)

    recipients = [*label.fixed_audience, *_values(given, label.audience)]
    sent = _sent(label, effect, leaves)
    if effect is Effect.MESSAGE and recipients:
        recipients += _stray_addresses(label, sent)
    return Facts(
        effect,
        paths=_values(given, label.paths),
        recipients=tuple(dict.fromkeys(recipients)),
        on_record=label.fixed_audience,
        urls=urls,
        text="\n".join(_text(label, sent)),
        bound=tuple(
            (name, values[0] if len(values) == 1 else json.dumps(values))
            for name, values in bound.items()
        ),
        concerns=tuple(concerns),
    )


def _destinations(label: Label) -> tuple[str, ...]:
    return (*label.audience, *label.urls, *label.paths, *label.bound)


def _values(given: list[_Leaf], names: tuple[str, ...]) -> tuple[str, ...]:
    places = _places(names)
    found = (str(value) for place, value in given if place in places and _is_name(value))
    return tuple(dict.fromkeys(found))


def _is_name(value: object) -> bool:
    return isinstance(value, str | int) and not isinstance(value, bool)


def _is_odd(given: list[_Leaf], names: tuple[str, ...]) -> bool:
    """Whether something else stands where a name should, or where an object of names should."""
    places = _places(names)
    parents = _parents(places)
    return any(
        not _is_name(value) if place in places else place in parents or _is_under(place, places)
        for place, value in given
    )


def _sent(label: Label, effect: Effect, leaves: list[_Leaf]) -> list[_Leaf]:
    named = _places(label.text)
    judged = _places(_destinations(label))
    unsent = _places((*label.unsent, *label.attachments))
    sends_all = effect in (Effect.MESSAGE, Effect.FETCH) or bool(label.urls)
    return [
        (place, value)
        for place, value in leaves
        if _is_under(place, named)
        or (sends_all and place not in judged and not _is_under(place, unsent))
    ]


def _stray_addresses(label: Label, sent: list[_Leaf]) -> Iterator[str]:
    """An argument that the label forgot, such as `bcc`, may well name a recipient."""
    named = _places(label.text)
    for place, value in sent:
        if isinstance(value, str) and "@" in value[1:] and not _is_under(place, named):
            # Prose has more words than `Ann Berg <ann@example.com>` has for each address.
            is_prose = len(value.split()) > 4 * value.count("@")
            if not is_prose:
                yield value


def _text(label: Label, sent: list[_Leaf]) -> Iterator[str]:
    named = _places(label.text)
    known = named | _parents(named)
    for place, value in sent:
        # The keys of a free-form object, such as headers, are the caller's words too.
        for depth in range(2, len(place) + 1):
            if place[:depth] not in known:
                known.add(place[:depth])
                yield place[depth - 1]
        if isinstance(value, str) and value:
            yield value


def _leaves(value: object, place: _Place, depth: int) -> Iterator[_Leaf]:
    if depth > MAX_DEPTH:
        raise InvalidError(f"The arguments nest more than {MAX_DEPTH} deep. Send simpler ones.")
    if not isinstance(value, dict | list | tuple):
        yield place, value
    elif not value:
        yield place, None
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, (*place, str(key)), depth + 1)
    else:
        for item in value:
            yield from _leaves(item, place, depth + 1)


def _places(names: tuple[str, ...]) -> set[_Place]:
    return {tuple(name.split(".")) for name in names}


def _parents(places: set[_Place]) -> set[_Place]:
    return {place[:depth] for place in places for depth in range(1, len(place))}


def _is_under(place: _Place, parents: set[_Place]) -> bool:
    return any(place[: len(parent)] == parent for parent in parents)
