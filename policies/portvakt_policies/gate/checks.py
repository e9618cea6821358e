"""The gate's questions."""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from portvakt_policies.gate import copying
from portvakt_policies.gate.addresses import parse_url, party
from portvakt_policies.gate.knowledge import Knowledge, Reading
from portvakt_policies.gate.links import links
from portvakt_policies.gate.standing import Standing
from portvakt_policies.vocabulary import Effect, Facts, Question

if TYPE_CHECKING:
    from portvakt_policies.sections.gate import Gate

_MOST_TRACED = 5
_MOST_QUOTED = 200


def questions(facts: Facts, settings: "Gate", knowledge: Knowledge) -> list[Question]:
    """Why a person must decide on where this call reaches. Empty if nobody need."""
    found = list(_crossing(facts, knowledge))
    if facts.urls or facts.effect in (Effect.MESSAGE, Effect.FETCH):
        standing = Standing(settings, knowledge)
        found += _visits(facts, standing, knowledge)
        if facts.effect is Effect.MESSAGE:
            found += _audience(facts, standing, knowledge)
            found += _links(facts, standing, knowledge)
            found += _copies(facts, standing, knowledge)
    return found


def vouchers(facts: Facts) -> set[str]:
    """What approving this call vouches for: its recipients, and the exact URLs that it visits."""
    people = facts.recipients if facts.effect in (Effect.MESSAGE, Effect.GRANT) else ()
    return {f"recipient:{name}" for name in map(party, people) if name} | {
        f"url:{url}" for url in map(parse_url, facts.urls) if url
    }


def _audience(facts: Facts, standing: Standing, knowledge: Knowledge) -> Iterator[Question]:
    if not facts.recipients:
        yield Question("new-recipient", "Nobody can tell who will see this.", _whole_call(facts))
    on_record = set(facts.on_record)
    names = {each: party(each) for each in facts.recipients if each not in on_record}
    if odd := [each for each, name in names.items() if name is None]:
        why = "A recipient is not written as one plain address or name."
        # A rule's pattern could match the wrong part of it, so no rule may answer.
        yield Question("new-recipient", why, origin=_origins(odd, knowledge), waivable=False)
    known = set(map(party, on_record))
    if new := [
        name
        for name in dict.fromkeys(names.values())
        if name and name not in known and not standing.knows_party(name)
    ]:
        yield Question(
            "new-recipient",
            "It goes to someone who is not an established recipient.",
            tuple(f"recipient:{name}" for name in new),
            _origins(new, knowledge),
        )


def _visits(facts: Facts, standing: Standing, knowledge: Knowledge) -> Iterator[Question]:
    if facts.effect is Effect.FETCH and not facts.urls:
        yield Question("new-host", "Nobody can tell which host this reaches.", _whole_call(facts))
    # Text sent along, such as a header or a body, is data added to the address.
    sends_text = bool(facts.text) and facts.effect is not Effect.MESSAGE
    yield from _unvouched("new-host", "It visits", facts.urls, standing, knowledge, sends_text)


def _links(facts: Facts, standing: Standing, knowledge: Knowledge) -> Iterator[Question]:
    found = links(facts.text)
    return _unvouched("unvouched-link", "The text links to", found, standing, knowledge, False)


def _unvouched(
    rule: str,
    opening: str,
    written: Sequence[str],
    standing: Standing,
    knowledge: Knowledge,
    needs_host: bool,
) -> Iterator[Question]:
    urls = {each: parse_url(each) for each in written}
    if odd := [each for each, url in urls.items() if url is None]:
        why = f"{opening} something that is not a plain web address, and may not be what it seems."
        yield Question(rule, why, origin=_origins(odd, knowledge), waivable=False)
    knows = standing.knows_host if needs_host else standing.knows_url
    if new := [url for url in dict.fromkeys(urls.values()) if url and not knows(url)]:
        yield Question(
            rule,
            f"{opening} an address that nobody has vouched for.",
            tuple(dict.fromkeys(f"host:{url.host}" for url in new)),
            _origins([str(url).removesuffix("/") for url in new], knowledge),
        )


def _copies(facts: Facts, standing: Standing, knowledge: Knowledge) -> Iterator[Question]:
    audience = set(map(party, facts.recipients))

    def is_foreign(reading: Reading) -> bool:
        quotes_its_writer = (
            len(audience) == 1
            and None not in audience
            and audience == set(map(party, reading.authors))
            and not reading.suspicious
        )
        return not quotes_its_writer and not standing.speaks_for_itself(reading)

    if copied := copying.first_copied(facts.text, filter(is_foreign, knowledge.readings)):
        words, reading = copied
        yield Question(
            "copied-text",
            "The text repeats words from something untrusted that the agent has read.",
            origin=f'The words "{words[:_MOST_QUOTED]}" first appeared in {_place(reading)}.',
        )
    elif knowledge.incomplete and copying.long_enough(facts.text):
        why = "The agent has read more than is kept, so the text cannot be checked for copying."
        yield Question("copied-text", why)


def _crossing(facts: Facts, knowledge: Knowledge) -> Iterator[Question]:
    if not facts.bound or facts.effect in (Effect.READ, Effect.FETCH):
        return
    for bound in (*knowledge.bounds, *(reading.bound for reading in knowledge.readings)):
        if bound and sorted(bound) != sorted(facts.bound):
            source = ", ".join(f"{name} {value[:_MOST_QUOTED]}" for name, value in bound)
            # No subjects: a grant for the target was given before this source was read.
            yield Question(
                "crosses-source",
                "The agent has read from one place and now changes another.",
                origin=f"It has read from {source}.",
            )
            return


def _whole_call(facts: Facts) -> tuple[str, ...]:
    named = json.dumps(dict(facts.bound), sort_keys=True, ensure_ascii=False)
    return (f"arguments:{named}" if facts.bound else "tool:",)


def _origins(values: Sequence[str], knowledge: Knowledge) -> str:
    sought = {
        value.strip().lower(): value.strip()[:_MOST_QUOTED] for value in values[:_MOST_TRACED]
    }
    places: dict[str, str] = {}
    for reading in knowledge.readings:
        text = f"{reading.source}\n{reading.text}".lower()
        places |= {key: _place(reading) for key in sought if key not in places and key in text}
        if len(places) == len(sought):
            break
    return " ".join(
        f"{shown} first appeared in {places[key]}."
        if key in places
        else f"{shown} was not found in what the agent has read lately."
        for key, shown in sought.items()
    )


def _place(reading: Reading) -> str:
    flagged = ", which looks like an injection" if reading.suspicious else ""
    return f"{reading.source or 'a result'} (call {reading.call}){flagged}"
