"""The shipped table of places, derived from GeoNames (CC BY 4.0) by scripts/build_places.py.

A zip archive of small UTF-8 members, so that a look-up inflates only a few of them:

    version        1
    areas          JSON: `labels` and `codes` of countries (NO) and regions (US.TX)
    places/LAT     a line for each place in one degree of latitude: the fields of `Place`
    names/XX       KEY, then LAT:LINE for each place, with `~` after it if not its main name
"""

import json
import math
import zipfile
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from portvakt_policies.errors import SetupError
from portvakt_tools.weather.spelling import shard

VERSION = "1"
PATH = Path(__file__).with_name("places.zip")
NORDIC = frozenset({"NO", "SE", "DK", "FI", "IS", "FO", "AX", "GL", "SJ"})
_KM_A_DEGREE = 111.2


class Place(NamedTuple):
    latitude: float
    longitude: float
    name: str
    area: str
    """A country code, with the region where we know it by name: `NO`, `US.TX`."""
    time_zone: str
    population: int = 0

    @property
    def country(self) -> str:
        return self.area[:2]

    @property
    def label(self) -> str:
        return f"{self.name}, {_areas()['labels'][self.area]}" if self.area else self.name

    def km_to(self, latitude: float, longitude: float) -> float:
        """On a flat map, which is close enough between neighbours."""
        east = (longitude - self.longitude + 180) % 360 - 180
        east *= math.cos(math.radians((latitude + self.latitude) / 2))
        return math.hypot(latitude - self.latitude, east) * _KM_A_DEGREE


def named(key: str) -> Iterator[tuple[Place, bool]]:
    """Each place filed under the key, and whether that is its main name."""
    line = next((line for line in _lines(shard(key)) if line.startswith(f"{key}\t")), "")
    for reference in line.split("\t")[1:]:
        band, number = reference.rstrip("~").split(":")
        yield _place(_lines(f"places/{band}")[int(number)]), not reference.endswith("~")


def keys_beside(key: str) -> list[str]:
    return [line.partition("\t")[0] for line in _lines(shard(key))]


def areas_called(key: str) -> list[str]:
    """`ca` is both Canada and California."""
    return list(_areas()["codes"].get(key, ()))


def nearest(latitude: float, longitude: float, within_km: float) -> Place | None:
    best = None
    for band in sorted(range(-90, 90), key=lambda band: abs(band + 0.5 - latitude)):
        if (abs(band + 0.5 - latitude) - 0.5) * _KM_A_DEGREE > within_km:
            break
        for place in map(_place, _lines(f"places/{band}")):
            if (km := place.km_to(latitude, longitude)) < within_km:
                best, within_km = place, km
    return best


def _place(line: str) -> Place:
    latitude, longitude, name, area, time_zone, population = line.split("\t")
    return Place(float(latitude), float(longitude), name, area, time_zone, int(population))


@cache
def _archive() -> zipfile.ZipFile:
    archive = zipfile.ZipFile(PATH)
    if archive.read("version").decode() != VERSION:
        raise SetupError("The table of places is from another version. Install Portvakt again.")
    return archive


@cache
def _areas() -> Any:
    return json.loads(_archive().read("areas"))


@lru_cache(maxsize=16)
def _lines(member: str) -> list[str]:
    try:
        return _archive().read(member).decode().split("\n")
    except KeyError:
        return []
