"""Whether a rule's conditions hold for one call.

Doubt never helps the caller: a rule that tightens holds if any value fits or cannot be read,
and a rule that loosens holds only if there are values and all of them fit.
"""

from collections.abc import Iterable
from decimal import Decimal, InvalidOperation

from portvakt_policies.gate.addresses import host_pattern, parse_url, party
from portvakt_policies.patterns import name_matches, path_matches
from portvakt_policies.sections.rules import Condition, Rule
from portvakt_policies.vocabulary import Facts, Json


def holds(rule: Rule, arguments: Json, facts: Facts, tainted: bool) -> bool:
    loosens = rule.verdict == "allow" or bool(rule.in_host or rule.self_approval)

    def overall(fits: Iterable[bool | None]) -> bool:
        each = list(fits)
        return bool(each) and all(each) if loosens else any(fit is not False for fit in each)

    return (
        (tainted or not rule.tainted)
        and (not rule.paths or overall(path_matches(path, rule.paths) for path in facts.paths))
        and (not rule.hosts or overall(_host_fits(url, rule.hosts) for url in facts.urls))
        and (
            not rule.recipients
            or overall(_recipient_fits(name, rule.recipients) for name in facts.recipients)
        )
        and all(
            overall(_value_fits(value, condition) for value in _values(arguments.get(name)))
            for name, condition in rule.arguments.items()
        )
    )


def _host_fits(url: str, patterns: Iterable[str]) -> bool | None:
    """A rule's host stands for all its ports."""
    if (parsed := parse_url(url)) is None:
        return None
    written = [host_pattern(pattern) or pattern for pattern in patterns]
    return name_matches(parsed.host, [*written, *(f"{pattern}:*" for pattern in written)])


def _recipient_fits(name: str, patterns: Iterable[str]) -> bool | None:
    known = party(name)
    return None if known is None else name_matches(known, patterns)


def _values(argument: object) -> list[object]:
    return list(argument) if isinstance(argument, list) and argument else [argument]


def _value_fits(value: object, condition: Condition) -> bool | None:
    if not isinstance(value, str | int | float):
        return None
    text = str(value).strip()
    if condition.one_of and not name_matches(text, condition.one_of):
        return False
    if name_matches(text, condition.none_of):
        return False
    try:
        return (condition.above is None or Decimal(text) > condition.above) and (
            condition.at_most is None or Decimal(text) <= condition.at_most
        )
    except InvalidOperation:
        return None
