"""A function's path arguments, confined as those of the file tools are."""

from typing import Any

from portvakt_policies.errors import DeniedError
from portvakt_policies.vocabulary import Json, Question
from portvakt_tools.contract import Supplies
from portvakt_tools.files import runs_code
from portvakt_tools.files.changes import runs_code_question
from portvakt_tools.files.places import Place, Places


class PathArguments:
    def __init__(self, supplies: Supplies, names: tuple[str, ...]) -> None:
        self._places, self._names = Places(supplies), names

    def resolve(self, values: Json) -> tuple[Json, list[Place]]:
        """The arguments with each path made real, and those paths."""
        found: list[Place] = []

        def visit(value: Any, where: str, is_path: bool) -> Any:
            is_path = is_path or where in self._names
            if isinstance(value, dict):
                prefix = f"{where}." if where else ""
                return {key: visit(item, prefix + key, is_path) for key, item in value.items()}
            if isinstance(value, list):
                return [visit(item, where, is_path) for item in value]
            if not (is_path and isinstance(value, str)):
                return value
            found.append(self._locate(value))
            return found[-1].real

        return visit(values, "", False), found

    def concerns_of_changing(self, places: list[Place]) -> tuple[Question, ...]:
        is_code = any(
            runs_code.is_named_as_code(place.real)
            or runs_code.is_named_as_code(place.named)
            or runs_code.is_linked_as_code(place.real, self._places)
            for place in places
        )
        return (runs_code_question(*(place.real for place in places)),) if is_code else ()

    def _locate(self, given: str) -> Place:
        place = self._places.locate(given)
        # Nobody knows how deep the function will go.
        if self._places.holds_protected(place.real):
            raise DeniedError(
                f"Access denied - {place} holds Portvakt's own state, policy or tools. "
                "Name a file or folder inside it.",
                rule="protected",
            )
        return place
