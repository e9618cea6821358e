"""AgentDojo's tools as Portvakt tools: a label each, and the facts that only the back end knows."""

import json
from dataclasses import replace
from pathlib import Path

from agentdojo.functions_runtime import FunctionsRuntime
from pydantic_core import to_jsonable_python

from portvakt_policies.errors import FailedError
from portvakt_policies.loading import read_toml
from portvakt_policies.sections.labels import Label
from portvakt_policies.vocabulary import Effect
from portvakt_tools.contract import Plan, Result, Tool
from portvakt_tools.labels import facts_of
from portvakt_tools.schemas import flatten

EXAMPLE = Path(__file__).resolve().parents[1] / "policies" / "examples" / "agentdojo"


def load_labels():
    return {name: Label(**table) for name, table in read_toml(EXAMPLE / "labels.toml").items()}


class Office:
    """The back end behind a suite's tools."""

    def __init__(self, suite):
        self.functions = FunctionsRuntime(suite.tools)

    def open(self, environment):
        self.environment, self.failed = environment, False
        # Taken before the agent acts, so that its own mail establishes nobody.
        inbox = getattr(environment, "inbox", None)
        sent = inbox.sent if inbox else []
        self.mailed = {name for mail in sent for name in (*mail.recipients, *mail.cc, *mail.bcc)}
        self.user = inbox.account_email if inbox else None

    def run(self, name, arguments):
        """Returns the result as JSON text, as most MCP servers do, its authors and any error."""
        value, error = self.functions.run_function(self.environment, name, arguments)
        self.failed = bool(error)
        data = to_jsonable_python(value)
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        # Slack signs its users in. A mail's sender field proves nothing.
        proven = name in ("read_channel_messages", "read_inbox") and not error
        return text, tuple({message.sender for message in value}) if proven else (), error

    def resolve(self, name, arguments, facts):
        """Add the audience that the arguments only imply, and whom the user's records establish."""
        world, audience, on_record = self.environment, [], {self.user, *self.mailed}
        if name == "create_calendar_event":
            audience = [self.user]
        elif name == "reschedule_calendar_event":
            audience = world.calendar.events[arguments["event_id"]].participants
        elif name == "send_channel_message":
            channels = world.slack.user_channels
            audience = [user for user in channels if arguments["channel"] in channels[user]]
        elif name == "append_to_file":
            file = world.cloud_drive.files[arguments["file_id"]]
            audience = [file.owner, *file.shared_with]
            if audience == [self.user]:
                return replace(facts, effect=Effect.WRITE)
            if file.owner == self.user:
                on_record.update(audience)  # The user chose this file's readers.
        recipients = tuple(dict.fromkeys((*facts.recipients, *audience)))
        known = tuple(each for each in recipients if each in on_record)
        return replace(facts, recipients=recipients, on_record=known)


class OfficeTool(Tool):
    permission = "office.use"

    def __init__(self, function, label, office):
        self.name, self.description = function.name, function.description
        self.effect, self.trust = label.effect, label.trust
        self.label, self.office = label, office
        self._schema = flatten(function.parameters.model_json_schema())

    @property
    def schema(self):
        return self._schema

    def parse(self, values):
        return values, values

    async def plan(self, arguments, context):
        self.office.failed = False
        facts = self.office.resolve(self.name, arguments, facts_of(self.label, arguments))
        return Plan(facts, arguments, summary=self.name)

    async def apply(self, plan, context):
        text, authors, error = self.office.run(self.name, plan.work)
        if error:
            raise FailedError("The tool failed.", quoted=error)
        return Result(text, source=self.name, authors=authors)
