"""How each collector and schedd has answered, for ``check`` and ``status``."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from ..wording import format_duration
from .screen import Screen


@dataclass
class CollectorReport:
    """The result of one query of a collector."""

    address: str
    #: None if the collector has answered.
    error: str | None = None
    #: A lower bound on the time since the collector started. None if no ad tells it.
    age_seconds: int | None = None
    #: The attribute that gave the age. None if the age is unknown.
    signal: str | None = None
    #: Whether the collector is known to be older than ``grace.collector_warmup``.
    trusted: bool = False
    #: The rest of that warm-up. None if the age is unknown.
    trusted_in_seconds: int | None = None
    #: The number of startds that have a partitionable slot in the collector.
    slots: int = 0


@dataclass
class ScheddReport:
    """The result of querying the queue of a site's schedd."""

    name: str
    #: The sites that submit to this schedd.
    sites: list[str]
    #: None if the schedd has answered.
    error: str | None = None
    #: The number of drone jobs in the queue.
    jobs: int = 0


def show(
    screen: Screen,
    collectors: Iterable[CollectorReport],
    schedds: Iterable[ScheddReport],
) -> None:
    """Print one line for each collector and each schedd."""
    for collector in collectors:
        lead = f"Collector {collector.address}: "
        screen.line(_describe(collector), "bold", lead=lead)
    for schedd in schedds:
        text = f"jobs of {', '.join(schedd.sites)}: {schedd.jobs}"
        if schedd.error:
            text = f"no answer: {schedd.error}"
        screen.line(text, "bold", lead=f"Schedd {schedd.name}: ")


def _describe(collector: CollectorReport) -> str:
    if collector.error:
        return f"no answer: {collector.error}"
    if collector.age_seconds is None:
        return "age unknown; trusted after a warm-up of unbroken answers"
    until = datetime.now() + timedelta(seconds=collector.trusted_in_seconds or 0)
    trust = "trusted" if collector.trusted else f"not trusted until {until:%H:%M:%S}"
    return (
        f"at least {format_duration(collector.age_seconds)} old,"
        f" by {collector.signal}; {trust}; slots: {collector.slots}"
    )
