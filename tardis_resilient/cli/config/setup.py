"""The settings that the daemon would have, and all that is wrong with them"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from tardis.interfaces.siteadapter import SiteConfigurationModel

from ... import condor
from ...condor import jdl
from ...condor.interface import Collectors
from ...failures import Failure
from ...journal.file import JournalFile
from ...plugin import OURS, STOCK
from ...settings import (
    MachineType,
    OverlaySettings,
    SiteSettings,
    listed_machine_types,
    overlay_settings,
    registry_path,
    site_settings,
)
from ...settings.values import Section, nearest, text
from ...wording import excerpt
from ..findings import Findings
from . import document

_ANY_SIZE = {"Cores": 1, "Memory": 1, "Disk": 1}


@dataclass
class Setup:
    """Only the parts that use HTCondor, by our adapters or by the stock ones"""

    findings: Findings = field(default_factory=Findings)
    overlay: OverlaySettings | None = None
    collectors: Collectors | None = None
    sites: list[SiteSettings] = field(default_factory=list)
    #: by site and machine type
    jdls: dict[tuple[str, str], jdl.Jdl] = field(default_factory=dict)
    #: the adapter of each part, by the key that names it
    adapters: dict[str, str] = field(default_factory=dict)
    #: site and machine type of each adapter that TARDIS makes, also of other kinds
    machine_types: list[tuple[str, str]] = field(default_factory=list)
    registry: Path | None = None
    #: whether the pipeline has TARDIS's own pool factory
    stock_factory: bool = False

    @property
    def site_names(self) -> list[str]:
        """Of all sites, with any adapter"""
        return list(dict.fromkeys(site for site, _ in self.machine_types))

    def site_named(self, typed: str, more: Iterable[str] = ()) -> str:
        """The value of ``--site``, as the configuration or ``more`` spells it"""
        names = [*self.site_names, *more]
        fitting = [name for name in names if name.lower() == typed.strip().lower()]
        if not fitting:
            near = nearest(typed, names, 0.6)
            raise Failure(
                f"--site: there is no site {excerpt(typed)!r}",
                f"Did you mean {near}?" if near else f"There are: {', '.join(names)}.",
            )
        return typed if typed in fitting else fitting[0]

    def journal(self) -> JournalFile:
        if self.registry is None:
            raise Failure(
                "There is no journal, as the configuration has no registry",
                "Add 'Plugins: {SqliteRegistry: {db_file: drones.db}}', and restart the"
                " daemon.",
            )
        return JournalFile(self.registry)


def load(path: Path, *, with_jdls: bool = True) -> Setup:
    setup = Setup()
    with setup.findings.collecting("Correct this file, or name the daemon's own."):
        config, setup.stock_factory = document.load(path, setup.findings)
        setup.registry = registry_path(config)
        setup.machine_types = listed_machine_types(config)
        _load_overlay(config, setup)
        _load_sites(config, setup, with_jdls)
    return setup


def _uses_htcondor(section: Section, package: str, setup: Setup) -> bool:
    adapter = section.get("adapter", text, "", required=True)
    if adapter in (OURS, STOCK):
        setup.adapters[section.where("adapter")] = adapter
        return True
    near = nearest(adapter, (OURS, STOCK), 0.8)
    exists = adapter.isidentifier() and find_spec(f"{package}.{adapter.lower()}")
    if adapter and (near or not exists):
        hint = f"; did you mean {near!r}?" if near else ""
        section.complain("adapter", f"TARDIS has no adapter {adapter!r}{hint}")
    return near is not None


def _load_overlay(config: Mapping[str, Any], setup: Setup) -> None:
    problems: list[str] = []
    section = Section("", config, problems).section("BatchSystem", required=True)
    if _uses_htcondor(section, "tardis.adapters.batchsystems", setup):
        settings = overlay_settings(config, problems)
        with setup.findings.collecting("Correct the expression."):
            setup.collectors = condor.connect_collectors(settings)
        setup.overlay = None if problems else settings
    _note(problems, setup)


def _load_sites(config: Mapping[str, Any], setup: Setup, with_jdls: bool) -> None:
    problems: list[str] = []
    for index, entry in enumerate(
        Section("", config, problems).get("Sites", _entries, list[Any](), required=True)
    ):
        section = Section(f"Sites[{entry.get('name', index)}]", entry, problems)
        name = section.get("name", text, "", required=True)
        _check_entry(section)
        if _uses_htcondor(section, "tardis.adapters.sites", setup) and name:
            own: list[str] = []
            settings = site_settings(config, name, own)
            problems += own
            if not own:
                setup.sites.append(settings)
                _check_quota(entry.get("quota"), settings, setup)
            for machine_type in settings.machine_types.values():
                if any(p.startswith(f"{name}.MachineMetaData") for p in own):
                    # Or the JDL's placeholders would seem to be at fault too.
                    machine_type = replace(machine_type, meta_data=_ANY_SIZE)
                if machine_type.jdl != Path():
                    quiet = setup.findings if with_jdls else Findings()
                    if template := _load_jdl(machine_type, quiet):
                        setup.jdls[name, machine_type.name] = template
    _note(problems, setup)


def _check_quota(quota: object, site: SiteSettings, setup: Setup) -> None:
    for name, machine_type in site.machine_types.items():
        cores = machine_type.meta_data["Cores"]
        if isinstance(quota, int | float) and 0 <= quota < cores:
            setup.findings.warning(
                f"Sites[{site.name}].quota is {quota:g} cores, and a drone of {name}"
                f" has {cores:g}, so our pool factory orders none",
                "Raise the quota. It counts cores, not drones.",
            )


def _check_entry(section: Section) -> None:
    """What TARDIS itself asks of an entry of ``Sites``"""
    complaints = {}
    try:
        SiteConfigurationModel(**{str(key): v for key, v in section.content.items()})
    except ValidationError as error:
        complaints = {e["loc"][0]: f"TARDIS says: {e['msg']}" for e in error.errors()}
    if not isinstance(section.content.get("quota"), int | float):
        complaints["quota"] = "TARDIS needs a number here; -1 means no limit"
    for key, complaint in complaints.items():
        if key not in ("name", "adapter"):
            section.complain(key, complaint)


def _entries(value: object) -> list[Any]:
    if isinstance(value, list) and all(isinstance(item, Mapping) for item in value):
        return value
    raise ValueError("a list of sites, each with name, adapter and quota")


def _note(problems: list[str], setup: Setup) -> None:
    for problem in problems:
        setup.findings.error(problem, "Correct this key; the daemon would not run.")


def _load_jdl(machine_type: MachineType, findings: Findings) -> jdl.Jdl | None:
    with findings.collecting("Correct the JDL; the daemon would not start."):
        try:
            return jdl.read(machine_type)
        except OSError as error:
            findings.error(
                str(jdl.unreadable(machine_type, error)),
                "Correct 'jdl'. A relative path starts at the daemon's working"
                " directory, so run this command there.",
            )
    return None
