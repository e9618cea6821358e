import re
import zipfile
from contextlib import suppress
from zoneinfo import ZoneInfo, available_timezones

import pytest
from hypothesis import given
from hypothesis import strategies as st

from portvakt_policies.errors import InvalidError
from portvakt_tools.weather import table
from portvakt_tools.weather.places import find

SPELLINGS = {
    "Ålesund, Norway": [
        *("Ålesund", "Alesund", "aalesund", " ÅLESUND ", "A\u030alesund"),
        "Ålesund, Møre og Romsdal, Norge",
    ],
    "Bergen, Norway": ["Bergen"],
    "Oslo, Norway": ["Oslo, Norway", "oslo norway", "Oslo,NO", "Oslo (Norway)"],
    "Tromsø, Norway": ["Tromso", "Tromsoe", "Tromsö"],
    "Hamar, Norway": ["Hamar"],
    "Bø, Norway": ["Bø"],
    "Gothenburg, Sweden": ["Göteborg", "Gothenburg", "goteborg"],
    "Paris, France": ["Paris"],
    "Paris, Texas, United States": ["Paris, TX", "Paris Texas", "Paris, TX, USA"],
    "London, Ontario, Canada": ["London, ON", "London, CA"],
    "Saint Petersburg, Russia": ["St. Petersburg"],
    "Tokyo, Japan": ["東京"],
}


@pytest.mark.parametrize(("text", "label"), [(t, k) for k, all_ in SPELLINGS.items() for t in all_])
def test_names_as_people_write_them(text, label):
    assert find(text).place.label == label


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("62.47229,6.15492", (62.4722, 6.1549, "Europe/Oslo")),
        ("33.87°S 151.21°E", (-33.87, 151.21, "Australia/Sydney")),
        ("lat=40.7, lon=−74", (40.7, -74, "America/New_York")),
        ("-16.5, -179.9", (-16.5, -179.9, "Pacific/Fiji")),
        ("0, -140", (0, -140, "Etc/GMT+9")),
    ],
)
def test_coordinates_get_a_time_zone(text, expected):
    place = find(text).place
    assert (place.latitude, place.longitude, place.time_zone) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Trondhiem", "Did you mean Trondheim, Norway"),
        ("Olso", "Did you mean Oslo, Norway"),
        ("Paris, Norway", "Did you mean Paris, France"),
        ("Springfield", "ambiguous.*Illinois"),
        ("Portland, Mane, USA", "ambiguous.*Maine"),
        ("Norway", "country or region"),
        ("Florida", "country or region"),
        ("91, 10", "-90 to 90"),
        ("62,47 6,15", "decimal degrees"),
        (" ", "neither"),
    ],
)
def test_no_guess_is_made(text, message):
    with pytest.raises(InvalidError, match=message):
        find(text)


def test_an_alternative_can_be_sent_back_as_it_is():
    [texas] = [other for other in find("Paris").alternatives if "Texas" in other]
    assert re.search("0 km from Paris, Texas", find(texas).place.label)


def test_every_time_zone_in_the_table_exists():
    with zipfile.ZipFile(table.PATH) as archive:
        text = b"\n".join(archive.read(n) for n in archive.namelist() if n.startswith("places/"))
    zones = {line.split("\t")[4] for line in text.decode().split("\n")}
    assert len(zones) > 300
    assert zones <= available_timezones()


@given(st.text(max_size=200) | st.text("0123456789.,-+ NSEW()ßå\u0301", max_size=14))
def test_any_text_gives_a_place_or_a_clear_error(text):
    with suppress(InvalidError):
        assert ZoneInfo(find(text).place.time_zone)
