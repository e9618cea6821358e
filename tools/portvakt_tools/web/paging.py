"""Long text, a page at a time."""

from dataclasses import dataclass

from pydantic import Field

from portvakt_policies.errors import InvalidError
from portvakt_tools.contract import Result
from portvakt_tools.typed import Arguments


class PagedArguments(Arguments):
    max_length: int = Field(
        default=20_000, ge=1, le=999_999, description="The most characters to return."
    )
    start_index: int = Field(
        default=0, ge=0, description="The character to start at, to go on from an earlier call."
    )


@dataclass(frozen=True, slots=True)
class Document:
    masked_text: str
    source: str
    notes: tuple[str, ...] = ()

    def page(self, arguments: PagedArguments) -> Result:
        start, length = arguments.start_index, len(self.masked_text)
        if start and start >= length:
            raise InvalidError(
                f"There is no more: the text has {length} characters. Use a lower start_index."
            )
        end = min(start + arguments.max_length, length)
        notes = list(self.notes)
        if end < length:
            notes.append(
                f"Characters {start} to {end} of {length}. "
                f"For more, call again with start_index={end}."
            )
        elif not length:
            notes.append("There is no text.")
        return Result(
            self.masked_text[start:end], note=" ".join(notes), source=self.source, masked=True
        )
