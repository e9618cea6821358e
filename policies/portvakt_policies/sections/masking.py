"""The `[masking]` table."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from portvakt_policies.section import Section


def _expression(pattern: str) -> str:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"not an RE2 regular expression: {cause}") from None
    if compiled.search(""):
        raise ValueError("it matches empty text; make it need at least one character")
    return pattern


Expression = Annotated[str, Field(max_length=1000), AfterValidator(_expression)]
RuleName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]{0,39}$")]
PersonalData = Literal["email", "phone", "card", "iban", "national-id"]


class MaskException(Section):
    rule: RuleName = Field(description="The rule to switch off, as its placeholders name it.")
    name: Expression | None = Field(
        default=None, description="Only under a key whose whole name matches this expression."
    )
    value: Expression | None = Field(
        default=None, description="Only for a value that matches this expression as a whole."
    )

    @model_validator(mode="after")
    def _is_narrow(self) -> Self:
        if self.name is None and self.value is None:
            raise ValueError("an exception needs `name` or `value`, so that it stays narrow")
        return self


class Masking(Section):
    patterns: dict[RuleName, Expression] = Field(
        default={},
        description="More to mask: a rule name and its RE2 expression. "
        "If that has a group, only the first group is masked.",
    )
    customer_fields: tuple[str, ...] = Field(
        default=(), description="Fields of a customer's record to mask, such as `phone`."
    )
    personal_data: tuple[PersonalData, ...] = Field(
        default=(), description="Kinds of personal data to mask in any text."
    )
    exceptions: tuple[MaskException, ...] = Field(
        default=(), description="Values that look secret and are not."
    )
