"""The `[console]` table."""

from typing import Self

from pydantic import Field, model_validator

from portvakt_policies.section import Duration, Section, VariableName


class Console(Section):
    open_when_held: bool = Field(
        default=True,
        description="On a desktop, open the console when a call is held and the host cannot ask.",
    )
    exit_when_idle: Duration = Field(
        default=1800, gt=0, description="How long a console that opened itself outlives its page."
    )
    sign_in_lasts: Duration = Field(
        default=12 * 3600, gt=0, description="How long a sign-in to the team's console lasts."
    )
    client_id: str | None = Field(
        default=None, description="The console's client at the company's OIDC provider."
    )
    client_secret_variable: VariableName | None = Field(
        default=None, description="The variable with that client's secret, unless it is public."
    )
    scopes: tuple[str, ...] = Field(
        default=("openid", "profile", "email"), description="The scopes to ask the provider for."
    )
    groups_claim: str = Field(
        default="groups", description="The ID token's claim that lists a person's groups."
    )
    approver_groups: tuple[str, ...] = Field(
        default=(), description="Groups whose members may decide, undo, revoke and freeze."
    )
    viewer_groups: tuple[str, ...] = Field(
        default=(), description="Groups whose members may only look."
    )

    @model_validator(mode="after")
    def _someone_can_sign_in(self) -> Self:
        if bool(self.client_id) != bool(self.approver_groups or self.viewer_groups):
            raise ValueError(
                "company sign-in needs both client_id, and approver_groups or viewer_groups"
            )
        return self
