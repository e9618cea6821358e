"""Arguments become one checked value, which rules, approver, log and tool all see."""

import math
from typing import Any

from portvakt.middleware.call import Call
from portvakt.middleware.convert import convert
from portvakt.scanning.masks import has_placeholder
from portvakt_policies.errors import DeniedError, InvalidError

MAX_DEPTH = 32
MAX_VALUES = 200_000
MAX_REASON_CHARACTERS = 2000


def validate(call: Call) -> None:
    tool = call.tool
    given = {} if call.request.arguments is None else call.request.arguments
    if not isinstance(given, dict):
        raise _invalid("arguments", "must be an object of names and values")
    values = _Cleaner(call).clean(convert(given, tool.schema), "", 0)
    reason = values.pop(tool.reason_argument, None)
    if reason is not None:
        if not isinstance(reason, str) or len(reason) > MAX_REASON_CHARACTERS:
            why = f"must be text of at most {MAX_REASON_CHARACTERS} characters"
            raise _invalid(tool.reason_argument, why)
        call.reason = call.configuration.masks.mask(reason)
    call.arguments, call.values = tool.parse(values)
    if call.rules.requires_reason and not call.reason.strip():
        raise _invalid(tool.reason_argument, "this policy requires a sentence on why you call")


class _Cleaner:
    """Refuses what no schema should let through, and takes off fences that the model echoes."""

    __slots__ = ("_call", "_left")

    def __init__(self, call: Call) -> None:
        self._call = call
        self._left = MAX_VALUES

    def clean(self, value: Any, where: str, depth: int) -> Any:
        if isinstance(value, str):
            return self._text(value, where)
        if isinstance(value, float) and not math.isfinite(value):
            raise _invalid(where, "must be a finite number, not NaN or infinity")
        if not isinstance(value, dict | list):
            return value
        self._left -= len(value)
        if depth >= MAX_DEPTH:
            raise _invalid(where, f"is nested more than {MAX_DEPTH} levels deep")
        if self._left < 0:
            raise _invalid(where or "arguments", f"holds more than {MAX_VALUES} values")
        prefix = f"{where}." if where else ""
        if isinstance(value, list):
            return [self.clean(item, f"{prefix}{n}", depth + 1) for n, item in enumerate(value)]
        return {
            self._text(name, f"{prefix}(a name)"): self.clean(item, prefix + name[:60], depth + 1)
            for name, item in value.items()
        }

    def _text(self, text: str, where: str) -> str:
        if "\0" in text:
            raise _invalid(where, "holds a NUL byte")
        if not text.isascii():
            try:
                text.encode()
            except UnicodeEncodeError:
                raise _invalid(where, "holds half of a surrogate pair") from None
        tool = self._call.tool
        if has_placeholder(text) and not tool.takes_placeholders and where != tool.reason_argument:
            raise DeniedError(
                f"{where} holds the placeholder of a masked secret, which works only in the file "
                "that it came from. Leave it out.",
                rule="placeholder",
            )
        return self._call.runtime.fences.remove(text, where)


def _invalid(where: str, problem: str) -> InvalidError:
    return InvalidError(f"{where[:200]}: {problem}. Correct the arguments and call again.")
