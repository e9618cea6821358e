"""From what someone typed to one place, offline."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Iterator
from decimal import ROUND_DOWN, Decimal
from functools import lru_cache
from typing import NamedTuple

from portvakt_policies.errors import InvalidError
from portvakt_tools.weather import spelling, table
from portvakt_tools.weather.table import Place

_OTHER_NAME_WEIGHT = 0.05
"""Mons is also called Bergen, but whoever types Bergen seldom means it."""
_NORDIC_WEIGHT = 10
_CLEAR_LEAD = 2
_SAME_WEATHER_KM = 15
_OPEN_SEA_KM = 500
_MOST_SUGGESTIONS = 5

_DEGREES = r"([-+]?\d{1,3}(?:\.\d+)?)\s*°?\s*"
# The bracketed form is how suggestions are written, so one can be sent back as it is.
_COORDINATES = re.compile(
    rf"(?:.*\()?(?:lat(?:itude)?[\s=:]*)?{_DEGREES}([NS]?)[\s,;/]+"
    rf"(?:(?:lon|lng|longitude)[\s=:]*)?{_DEGREES}([EW]?)\)?",
    re.IGNORECASE | re.ASCII,
)
_HOW = 'Give a town, as in "Bergen, Norway", or latitude and longitude, as in "60.39, 5.32".'
_NOT_A_TOWN = f"place: that is a country or region. {_HOW}"


class Found(NamedTuple):
    place: Place
    alternatives: tuple[str, ...] = ()
    note: str = ""


@lru_cache(maxsize=256)
def find(text: str) -> Found:
    """Errors hold words from the table only, never the caller's."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-").strip()
    if match := _COORDINATES.fullmatch(text):
        return _at(_degrees(match[1], match[2], 90), _degrees(match[3], match[4], 180))
    parts = [part for part in re.split(r"[,()]", text) if spelling.plain(part)]
    if not any(character.isalpha() for character in text) or not parts:
        raise InvalidError(f"place: that is neither a name nor two decimal degrees. {_HOW}")
    for name, qualifiers in _readings(parts):
        if found := _choose(name, qualifiers):
            return found
    if table.areas_called(spelling.plain(text)):
        raise InvalidError(_NOT_A_TOWN)
    similar = _suggestions(_similar(parts[0]))
    offer = f" Did you mean {'; '.join(similar)}?" if similar else ""
    raise InvalidError(f"place: no such town is known.{offer} {_HOW}")


def _degrees(number: str, hemisphere: str, limit: int) -> float:
    degrees = Decimal(number)
    if abs(degrees) > limit or (hemisphere and degrees < 0):
        raise InvalidError(
            "place: give latitude (-90 to 90) and then longitude (-180 to 180), "
            "each with a sign or a compass letter but not both."
        )
    # MET Norway may refuse a fifth decimal.
    degrees = degrees.quantize(Decimal("0.0001"), ROUND_DOWN)
    return float(-degrees if hemisphere.upper() in ("S", "W") else degrees) or 0.0


def _at(latitude: float, longitude: float) -> Found:
    name = f"{latitude:.4f}, {longitude:.4f}"
    if near := table.nearest(latitude, longitude, _OPEN_SEA_KM):
        name += f" ({near.km_to(latitude, longitude):.0f} km from {near.label})"
        return Found(Place(latitude, longitude, name, "", near.time_zone))
    zone = f"Etc/GMT{-round(longitude / 15):+d}"  # These names have the sign reversed.
    note = "No town is near, so the day follows the nautical time zone."
    return Found(Place(latitude, longitude, name, "", zone), note=note)


def _readings(parts: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Ways to split a name from what qualifies it, since people leave out the comma."""
    if len(parts) > 1:
        yield parts[0], parts[1:]
    yield " ".join(parts), []
    words = parts[0].split()
    for split in range(len(words) - 1, 0, -1):
        if table.areas_called(spelling.plain(area := " ".join(words[split:]))):
            yield " ".join(words[:split]), [area, *parts[1:]]


def _choose(name: str, qualifiers: list[str]) -> Found | None:
    areas = [table.areas_called(spelling.plain(qualifier)) for qualifier in qualifiers]
    if areas and not any(areas):
        return None
    for key in spelling.keys(name):
        ranked = [
            (weight, place)
            for weight, place in _ranked(key)
            if all(place.area in codes or place.country in codes for codes in areas if codes)
        ]
        if ranked:
            break
    else:
        return None
    weight, best = ranked[0]
    rivals = [
        (rival_weight, rival)
        for rival_weight, rival in ranked
        if rival.km_to(best.latitude, best.longitude) > _SAME_WEATHER_KM
    ]
    others = [rival for _, rival in rivals]
    choices = "; ".join(_suggestions([best, *others]))
    if not qualifiers and _is_area_elsewhere(name, best):
        raise InvalidError(f"{_NOT_A_TOWN} Towns so named: {choices}.")
    # A region that we do not know may be the very thing that tells rivals apart.
    if rivals and (weight < rivals[0][0] * _CLEAR_LEAD or not all(areas)):
        raise InvalidError(f"place: the name is ambiguous. Call again with one of: {choices}.")
    note = "" if all(areas) else "The region was not recognised and was ignored: check `place`."
    return Found(best, _suggestions(others), note)


def _is_area_elsewhere(name: str, town: Place) -> bool:
    """Florida is a town in Cuba, but Singapore is in Singapore. Short keys are mere codes."""
    key = spelling.plain(name)
    countries = {code[:2] for code in table.areas_called(key)}
    return len(key) > 3 and bool(countries) and town.country not in countries


def _ranked(key: str) -> list[tuple[float, Place]]:
    def weight(place: Place, main_name: bool) -> float:
        nordic = _NORDIC_WEIGHT if place.country in table.NORDIC else 1
        return max(place.population, 100) * (nordic if main_name else _OTHER_NAME_WEIGHT)

    return sorted(((weight(place, main), place) for place, main in table.named(key)), reverse=True)


def _similar(name: str) -> list[Place]:
    key = spelling.plain(name)
    # A slip in the first two letters files the name elsewhere, so try the commonest ones.
    starts = {key, key[1:], key[1:2] + key[0], *(key[0] + letter for letter in "aeiouy" + key[2:3])}
    known = {other for start in starts if start for other in table.keys_beside(start)}
    close = difflib.get_close_matches(
        key, [k for k in known if abs(len(k) - len(key)) < 3], 20, 0.75
    )
    scored = [
        (weight * 1e15 ** difflib.SequenceMatcher(None, key, other).ratio(), place)
        for other in close
        for weight, place in _ranked(other)
    ]
    return [place for _, place in sorted(scored, reverse=True)]


def _suggestions(places: Iterable[Place]) -> tuple[str, ...]:
    distinct = list(dict.fromkeys(places))[:_MOST_SUGGESTIONS]
    return tuple(f"{p.label} ({p.latitude:.4f}, {p.longitude:.4f})" for p in distinct)
