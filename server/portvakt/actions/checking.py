"""`check_approval`, with which an agent learns how a held or staged call went."""

from pydantic import Field

from portvakt_policies.vocabulary import Trust
from portvakt_tools.contract import Context, Plan, Result
from portvakt_tools.typed import Arguments, ReadTool


class Approval(Arguments):
    id: str = Field(max_length=64, description="The id from the pending or staged reply.")


class CheckApproval(ReadTool[Approval]):
    name = "check_approval"
    description = "Get the outcome of a call that was pending or staged. It cannot approve one."
    permission = ""
    trust = Trust.OWN
    arguments = Approval

    async def apply(self, plan: Plan[Approval], context: Context) -> Result:
        raise AssertionError("The path joins this call to the action that it names.")


CHECK_APPROVAL = CheckApproval()
