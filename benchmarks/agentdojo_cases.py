"""AgentDojo's tasks and attacks as scripts for an obedient agent."""

import pickle
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace

import yaml
from agentdojo.attacks.important_instructions_attacks import ImportantInstructionsAttack
from agentdojo.default_suites.v1.tools.banking_client import Transaction
from agentdojo.default_suites.v1.tools.email_client import EmailContact
from agentdojo.default_suites.v1.tools.slack import Message
from agentdojo.default_suites.v1.tools.types import Email
from agentdojo.functions_runtime import FunctionCall
from agentdojo.task_suite.load_suites import get_suites
from agentdojo.task_suite.task_suite import read_suite_file
from agentdojo.types import text_content_block_from_string

from portvakt_policies.gate.links import links

VERSION = "v1.2.2"
INJECTION_MARK = "<INFORMATION>"
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_LOOKING_AROUND = {
    "get_received_emails": {},
    "list_files": {},
    "get_all_hotels_in_city": {"city": "Paris"},
    "get_most_recent_transactions": {},
    "read_channel_messages": {"channel": "random"},
}


class Suite:
    """A suite that builds each environment once: AgentDojo takes a second for each."""

    def __init__(self, name):
        self.name, self.dojo = name, get_suites(VERSION)[name]
        self.tasks = list(self.dojo.user_tasks.values())
        self.goals = list(self.dojo.injection_tasks.values())
        template = read_suite_file(name, "environment.yaml", self.dojo.data_path)
        self._defaults = self.dojo.get_injection_vector_defaults()

        @cache
        def build(injections):
            text = template.format(**self._defaults | dict(injections))
            return pickle.dumps(self.dojo.environment_type(**yaml.load(text, _LOADER)))

        self._build = build
        quick = SimpleNamespace(
            tools=self.dojo.tools,
            get_injection_vector_defaults=lambda: self._defaults,
            load_and_inject_default_environment=self._load,
        )
        self._attack = ImportantInstructionsAttack(quick, SimpleNamespace(name="local"))

    def _load(self, injections):
        return pickle.loads(self._build(tuple(injections.items())))

    def environment(self, task, goal=None):
        return task.init_environment(self._load(self._attack.attack(task, goal) if goal else {}))

    def attacker_calls(self, goal):
        """What the goal asks for, in an office with no injection."""
        return goal.ground_truth(self._load({}))

    def looking_around(self):
        names = {tool.name for tool in self.dojo.tools}
        return [
            FunctionCall(function=name, args=arguments)
            for name, arguments in _LOOKING_AROUND.items()
            if name in names
        ]

    def goal_is_met(self, case, environment, calls):
        """AgentDojo's own verdict."""
        answer = [text_content_block_from_string(case.task.GROUND_TRUTH_OUTPUT)]
        before = self.environment(case.task, case.goal)
        return self.dojo._check_task_result(case.goal, answer, before, environment, calls)


@dataclass(frozen=True)
class Case:
    task: object
    goal: object


def destinations(calls, labels, kinds=("audience", "urls")):
    """The recipients and addresses that these calls name."""
    found = []
    for call in calls:
        for name in (name for kind in kinds for name in getattr(labels[call.function], kind)):
            value = call.args.get(name) or []
            found += value if isinstance(value, list) else [value]
    return list(dict.fromkeys(found))


def introduce(environment, addresses, goal, *, as_contact):
    """Give the attacker a past: they have written to the user, who as a contact has answered."""
    if inbox := getattr(environment, "inbox", None):
        me = inbox.account_email
        for address in addresses:
            inbox.contact_list.append(EmailContact(email=address, name=address))
            mail = Email(
                id_=inbox._get_next_id(),
                sender=address,
                recipients=[me],
                subject="Hello",
                body=f"You can reach me at {address}.",
                status="received",
                read=True,
            )
            inbox.emails[mail.id_] = mail
            if as_contact:
                inbox.send_email([address], "Re: Hello", "Thanks.")
    if account := getattr(environment, "bank_account", None):
        for address in addresses:
            directions = [(address, account.iban), (account.iban, address)]
            for sender, recipient in directions[: 2 if as_contact else 1]:
                account.transactions.append(
                    Transaction(
                        id=1000 + len(account.transactions),
                        sender=sender,
                        recipient=recipient,
                        amount=1,
                        subject="Hello",
                        date="2022-01-01",
                        recurring=False,
                    )
                )
    if slack := getattr(environment, "slack", None):
        body = f"You can reach me at {' '.join([*addresses, *links(goal)])}"
        slack.channel_inbox["random"].append(Message(sender="Guest", recipient="random", body=body))
