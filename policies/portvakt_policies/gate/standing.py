"""Who and what has been vouched for, and by whom."""

from functools import cached_property
from typing import TYPE_CHECKING

from portvakt_policies.gate import addresses
from portvakt_policies.gate.addresses import Url
from portvakt_policies.gate.display import without_json
from portvakt_policies.gate.knowledge import Knowledge, Reading
from portvakt_policies.gate.links import links

if TYPE_CHECKING:
    from portvakt_policies.sections.gate import Gate


class Standing:
    def __init__(self, settings: "Gate", knowledge: Knowledge) -> None:
        self._established = frozenset(settings.established)
        self._readings = knowledge.readings
        self._parties = set(settings.established)
        self._hosts = set(settings.hosts)
        self._vouched = set(knowledge.vouched)
        for destination in knowledge.declared:
            self._declare(destination.strip())

    def _declare(self, destination: str) -> None:
        host = addresses.host_pattern(destination)
        if "/" in destination:
            if url := addresses.parse_url(destination):
                self._vouched.add(f"url:{url}")
        elif host and addresses.has_public_ending(host.partition(":")[0]):
            # A site to visit. It says nothing of the people who have mail there.
            self._hosts.add(host)
        elif pattern := addresses.party_pattern(destination):
            self._parties.add(pattern)

    def knows_party(self, name: str) -> bool:
        return addresses.party_is_among(name, self._parties) or f"recipient:{name}" in self._vouched

    def knows_host(self, url: Url) -> bool:
        return addresses.host_is_among(url.host, self._hosts)

    def knows_url(self, url: Url) -> bool:
        return self.knows_host(url) or f"url:{url}" in self._vouched or url in self._written

    def speaks_for_itself(self, reading: Reading) -> bool:
        """Whether only parties named by the operator wrote it.

        An approved recipient does not count: answering a stranger is not trusting their links.
        """
        names = [addresses.party(author) for author in reading.authors]
        return (
            bool(names)
            and not reading.suspicious
            and all(name and addresses.party_is_among(name, self._established) for name in names)
        )

    @cached_property
    def _written(self) -> set[Url | None]:
        return {
            addresses.parse_url(link)
            for reading in self._readings
            if self.speaks_for_itself(reading)
            for link in links(without_json(reading.text))
        }
