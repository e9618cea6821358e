"""A policy file, typed."""

from typing import Literal

from pydantic import Field

from portvakt_policies.section import Section
from portvakt_policies.sections.anomalies import Anomalies
from portvakt_policies.sections.audit import Audit
from portvakt_policies.sections.customers import Customers
from portvakt_policies.sections.files import Files
from portvakt_policies.sections.gate import Gate
from portvakt_policies.sections.inbox import Inbox
from portvakt_policies.sections.mail import Mail
from portvakt_policies.sections.masking import Masking
from portvakt_policies.sections.weather import Weather
from portvakt_policies.sections.web import Web


class Policy(Section):
    version: Literal[1] = 1
    files: Files = Field(default_factory=Files)
    weather: Weather = Field(default_factory=Weather)
    customers: Customers = Field(default_factory=Customers)
    mail: Mail = Field(default_factory=Mail)
    inbox: Inbox = Field(default_factory=Inbox)
    web: Web = Field(default_factory=Web)
    gate: Gate = Field(default_factory=Gate)
    masking: Masking = Field(default_factory=Masking)
    anomalies: Anomalies = Field(default_factory=Anomalies)
    audit: Audit = Field(default_factory=Audit)
