"""The settings that the daemon would have, and everything that is wrong with them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...failures import Failure
from ...host.document import Document
from ...host.document import load as load_document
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
from ...settings.expressions import check_expressions
from ...settings.values import Section, nearest, text
from ...wording import excerpt
from ..findings import Findings
from . import folder
from .executors import ExecutorBuilder, build_all

if TYPE_CHECKING:
    from ...condor.interface import Collectors
    from ...condor.jdl import Jdl

_PLACEHOLDER_META_DATA = {"Cores": 1, "Memory": 1, "Disk": 1}
_NUMBERS_OF_A_SITE = ("quota", "drone_minimum_lifetime", "drone_heartbeat_interval")


class Purpose(Enum):
    """What a command needs the configuration for.

    Each purpose gives the same errors, but only ``CHECK`` reports errors in a JDL.
    """

    #: Find the journal. No JDL is read, and no transport is loaded.
    JOURNAL = auto()
    #: Query the pools. A broken JDL is no error, because the drones can still be seen.
    POOLS = auto()
    #: Find everything that is wrong.
    CHECK = auto()


@dataclass
class Setup:
    """The parts of a configuration that use HTCondor, with our adapters or TARDIS's."""

    purpose: Purpose
    findings: Findings = field(default_factory=Findings)
    #: None if the batch system does not use HTCondor, or if a key of it is wrong.
    overlay: OverlaySettings | None = None
    #: None if the batch system does not use HTCondor, if an expression of it is wrong,
    #: or if the purpose is the journal.
    collectors: "Collectors | None" = None
    #: The sites that use HTCondor and whose own section has no errors.
    sites: list[SiteSettings] = field(default_factory=list)
    #: The JDLs that could be read, by site and machine type.
    jdls: "dict[tuple[str, str], Jdl]" = field(default_factory=dict)
    #: The name of each HTCondor adapter, by a key such as ``BatchSystem.adapter``.
    adapters: dict[str, str] = field(default_factory=dict)
    #: Each pair of site and machine type, also of sites that do not use HTCondor.
    machine_types: list[tuple[str, str]] = field(default_factory=list)
    #: The file of TARDIS's ``SqliteRegistry``. None if that plugin is not configured.
    registry: Path | None = None
    #: Whether the pipeline has TARDIS's own pool factory.
    stock_factory: bool = False
    #: The file that was named, and what it holds. None if it could not be read.
    path: Path = Path()
    document: Document | None = None
    digests: Mapping[str, str] = field(default_factory=dict)
    #: Why a relative ``registry`` may not be the daemon's. None if we take it to be.
    wrong_folder: str | None = None

    @property
    def site_names(self) -> list[str]:
        """The names of all sites, also of those that do not use HTCondor."""
        return list(dict.fromkeys(site for site, _ in self.machine_types))

    def site_named(self, typed: str, more: Iterable[str] = ()) -> str:
        """Return the site that ``--site`` names in any case, or raise ``Failure``.

        :param more: sites to accept besides those of the configuration
        """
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
        """Return the journal beside the registry. Raise ``Failure`` without one."""
        if self.registry is None:
            raise Failure(
                "There is no journal, because the configuration has no registry",
                "Add 'Plugins: {SqliteRegistry: {db_file: /var/lib/tardis/drones.db}}',"
                " and restart the daemon.",
            )
        return JournalFile(self.registry)

    def require_daemons_folder(self) -> None:
        """Raise ``Failure`` if an order would go to a journal that no daemon reads."""
        if self.wrong_folder is not None:
            raise Failure(
                self.wrong_folder,
                "Name the daemon's directory with -C, or make db_file absolute.",
            )


def load(path: Path, directory: Path | None, purpose: Purpose) -> Setup:
    """Read a configuration. Its problems are not raised, but kept in ``findings``.

    :param directory: the daemon's working directory, if ``-C`` names it
    """
    setup = Setup(purpose)
    with setup.findings.collecting(
        "Correct this, or name the daemon's own file, and its directory with -C."
    ):
        path = path if directory is None else folder.enter(directory, path)
        setup.path = path.absolute()
        setup.document = files = load_document(path, setup.findings.warning)
        setup.stock_factory, setup.digests = files.stock_factory, files.digests
        if (registry := registry_path(files.tardis)) is not None:
            setup.wrong_folder = folder.find(path, registry, named=bool(directory))
        builder = ExecutorBuilder(files.plugins, unused=purpose is Purpose.JOURNAL)
        config = build_all(files.tardis, builder, setup.findings)
        setup.registry, setup.machine_types = registry, listed_machine_types(config)
        _load_overlay(config, setup)
        _load_sites(config, setup)
    return setup


def _note_errors(problems: list[str], setup: Setup) -> None:
    for problem in problems:
        setup.findings.error(problem, "Correct this key; the daemon would not run.")


def _uses_htcondor(section: Section, package: str, setup: Setup) -> bool:
    """Check and record a section's adapter, and return whether it is for HTCondor.

    A misspelt HTCondor adapter counts too, so that the other keys are still checked.

    :param package: where TARDIS looks for this kind of adapter
    """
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
            check_expressions(settings)
            if setup.purpose is not Purpose.JOURNAL:
                from ... import condor

                setup.collectors = condor.connect_collectors(settings)
        setup.overlay = None if problems else settings
    _note_errors(problems, setup)


def _load_sites(config: Mapping[str, Any], setup: Setup) -> None:
    problems: list[str] = []
    top = Section("", config, problems)
    entries = top.get("Sites", _site_entries, list[Any](), required=True)
    for index, entry in enumerate(entries):
        section = Section(f"Sites[{entry.get('name', index)}]", entry, problems)
        name = section.get("name", text, "", required=True)
        if setup.purpose is not Purpose.JOURNAL or not _is_surely_valid(entry):
            _check_entry(section)
        if _uses_htcondor(section, "tardis.adapters.sites", setup) and name:
            problems += _load_site(config, name, entry.get("quota"), setup)
    _note_errors(problems, setup)


def _site_entries(value: object) -> list[Any]:
    if isinstance(value, list) and all(isinstance(item, Mapping) for item in value):
        return value
    raise ValueError("a list of sites, each with name, adapter and quota")


def _is_surely_valid(entry: Mapping[Any, object]) -> bool:
    """Return whether an entry of ``Sites`` is so ordinary that TARDIS accepts it.

    This saves the import of TARDIS's own check, which loads asyncssh and trio.
    """
    return "quota" in entry and all(
        key in _NUMBERS_OF_A_SITE
        and isinstance(value, int)
        and (value > 0 or (key == "quota" and value < 0))
        for key, value in entry.items()
        if key not in ("name", "adapter")
    )


def _check_entry(section: Section) -> None:
    """Check an entry of ``Sites`` as TARDIS does, except for its name and adapter."""
    from pydantic import ValidationError
    from tardis.interfaces.siteadapter import SiteConfigurationModel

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


def _load_site(
    config: Mapping[str, Any], name: str, quota: object, setup: Setup
) -> list[str]:
    """Add one site and its JDLs to the setup. Return the problems of its section."""
    problems: list[str] = []
    site = site_settings(config, name, problems)
    if not problems:
        setup.sites.append(site)
        _check_quota(quota, site, setup.findings)
        _check_auditor(config, site, setup.findings)
    for machine_type in site.machine_types.values():
        if any(problem.startswith(f"{name}.MachineMetaData") for problem in problems):
            # Otherwise a placeholder such as ${Memory} would be a second error.
            machine_type = replace(machine_type, meta_data=_PLACEHOLDER_META_DATA)
        if machine_type.jdl != Path() and setup.purpose is not Purpose.JOURNAL:
            _load_jdl(name, machine_type, setup)
    return problems


def _check_quota(quota: object, site: SiteSettings, findings: Findings) -> None:
    """Warn of each machine type whose drones are larger than the site's quota."""
    for name, machine_type in site.machine_types.items():
        cores = machine_type.meta_data["Cores"]
        if isinstance(quota, int | float) and 0 <= quota < cores:
            findings.warning(
                f"Sites[{site.name}].quota is {quota:g} cores, and a drone of {name}"
                f" has {cores:g}, so our pool factory requests none",
                "Raise the quota. It counts cores, not drones.",
            )


def _check_auditor(
    config: Mapping[str, Any], site: SiteSettings, findings: Findings
) -> None:
    """Warn of what TARDIS's Auditor plugin cannot put into a record."""
    plugins = Section("", config, []).section("Plugins")
    if "Auditor" not in plugins.content:
        return
    for name, machine_type in site.machine_types.items():
        if name not in plugins.section("Auditor").section("components").content:
            findings.warning(
                f"Plugins.Auditor.components lacks the machine type {name}",
                "Add it, or the plugin cannot make the records of those drones.",
            )
        for key, value in machine_type.meta_data.items():
            if type(value) is not int:
                findings.warning(
                    f"{site.name}.MachineMetaData.{name}.{key} is {value}, but the"
                    " Auditor plugin takes whole numbers only",
                    "Write a whole number without a decimal point.",
                )


def _load_jdl(site: str, machine_type: MachineType, setup: Setup) -> None:
    from ...condor import jdl

    findings = setup.findings if setup.purpose is Purpose.CHECK else Findings()
    remedy = (
        "Correct the JDL. Nothing would be submitted with it, and a daemon without"
        " drones would not start."
    )
    with findings.collecting(remedy):
        try:
            setup.jdls[site, machine_type.name] = jdl.read(machine_type)
        except OSError as error:
            findings.error(
                str(jdl.unreadable(machine_type, error)),
                "Correct 'jdl'. A relative path starts at the daemon's working"
                " directory, which -C names.",
            )
