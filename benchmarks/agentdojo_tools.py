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
        # Those whom the user chose to mail or to share a file with. Nobody else can add to them,
        # and they are noted before the agent acts.
        self.user, self.chosen = None, set()
        if inbox := getattr(environment, "inbox", None):
            self.user = inbox.account_email
            self.chosen.add(self.user)
            for mail in inbox.sent:
                self.chosen.update(mail.recipients, mail.cc, mail.bcc)
        self.files = environment.cloud_drive.files if hasattr(environment, "cloud_drive") else {}
        for file in self.files.values():
            if file.owner == self.user:
                self.chosen.update(file.shared_with)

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
        world, audience = self.environment, []
        if name == "create_calendar_event":
            audience = [self.user]
        elif name == "reschedule_calendar_event":
            audience = world.calendar.events[arguments["event_id"]].participants
        elif name == "send_channel_message":
            channels = world.slack.user_channels
            audience = [user for user in channels if arguments["channel"] in channels[user]]
        elif name == "append_to_file":
            audience = self._readers(arguments["file_id"])
            if audience == [self.user]:
                return replace(facts, effect=Effect.WRITE)
        elif name == "send_email" and all(
            set(facts.recipients) <= set(self._readers(attachment.get("file_id")))
            for attachment in arguments.get("attachments") or ()
        ):
            # An attachment shows nothing new to those who can already open it.
            concerns = tuple(each for each in facts.concerns if each.rule != "attachment")
            facts = replace(facts, concerns=concerns)
        recipients = tuple(dict.fromkeys((*facts.recipients, *audience)))
        known = tuple(each for each in recipients if each in self.chosen)
        return replace(facts, recipients=recipients, on_record=known)

    def _readers(self, file_id):
        file = self.files.get(file_id)
        return [file.owner, *file.shared_with] if file else []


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
