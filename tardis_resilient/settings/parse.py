"""Turn TARDIS's configuration, given as plain mappings, into the settings classes."""

import math
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from . import values
from .model import (
    Access,
    BackoffSettings,
    MachineType,
    OverlaySettings,
    ScheddAddress,
    SiteSettings,
)
from .options import status_options, submit_options
from .values import Section, SettingsError, duration, or_off, positive_duration

_OVERLAY_KEYS = ("backend", "timeout", "mass_absence", "grace")
_SITE_KEYS = ("backend", "timeout", "orphans", "grace", "backoff")
_OVERLAY_WINDOWS = ("absence", "collector_warmup", "join", "limit")
_SITE_WINDOWS = ("absence", "held", "suspended", "removal", "orphan", "start")
#: The default of ``grace.limit`` is this factor times (``collector_warmup`` +
#: ``absence``).
_LIMIT_FACTOR = 4
#: In seconds. It keeps ``max_age: 0`` from turning polling into a busy loop.
_SHORTEST_REFRESH = 0.1


def registry_path(config: Mapping[str, Any]) -> Path | None:
    """Return the file of the ``SqliteRegistry`` plugin, or None if there is none."""
    plugin = Section("", config, []).section("Plugins").section("SqliteRegistry")
    file = plugin.content.get("db_file")
    return Path(str(file)) if file else None


def listed_machine_types(config: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return each pair of site name and machine type, whichever adapter the site uses.

    TARDIS makes one site adapter for each pair. Malformed entries are skipped.
    """
    top = Section("", config, [])
    names = (entry.get("name", values.text, "") for entry in _site_entries(config))
    return [
        (name, machine_type)
        for name in names
        for machine_type in top.section(name).get(
            "MachineTypes", values.names, list[str]()
        )
    ]


def _site_entries(config: Mapping[str, Any]) -> list[Section]:
    """Return the entries of ``Sites``. Mistakes in them are not reported from here."""
    sites = config.get("Sites")
    return [Section("", site, []) for site in sites] if isinstance(sites, list) else []


def overlay_settings(
    config: Mapping[str, Any], noted: list[str] | None = None
) -> OverlaySettings:
    """Parse the section ``BatchSystem``.

    :param noted: if given, problems are added to this list, and bad values are replaced
        by defaults. If None, one ``SettingsError`` is raised with all problems.
    """
    problems = [] if noted is None else noted
    default = OverlaySettings()
    section = Section("", config, problems).section("BatchSystem", required=True)
    section.no_near_miss(_OVERLAY_KEYS, stock=("max_age",))
    grace = _grace(section, _OVERLAY_WINDOWS)
    access = _access(section)
    ratios = section.section("ratios")
    options = status_options(section.section("options"), access)
    minutes = section.get("max_age", values.number, 1.0, required=True)
    absence = grace.get("absence", duration, default.absence)
    warmup = grace.get("collector_warmup", duration, default.collector_warmup)
    default_limit: float | None = _LIMIT_FACTOR * (warmup + absence)
    heartbeats = [_heartbeat(entry) for entry in _site_entries(config)]
    settings = OverlaySettings(
        access=access,
        refresh=max(minutes * 60, _SHORTEST_REFRESH),
        heartbeat=max(heartbeats, default=default.heartbeat),
        ratios={str(k): ratios.get(k, _expression, "0") for k in ratios.content},
        pools=tuple((options.pop("pool", None) or "").replace(",", " ").split()),
        constraint=options.pop("constraint", None),
        options=options,
        mass_absence=section.get(
            "mass_absence", or_off(values.fraction), default.mass_absence
        ),
        absence=absence,
        collector_warmup=warmup,
        join=grace.get("join", or_off(duration), default.join),
        limit=grace.get("limit", or_off(duration), default_limit),
        registry=registry_path(config),
    )
    if problems and noted is None:
        raise SettingsError(*problems)
    return settings


def _heartbeat(entry: Section) -> float:
    return entry.get("drone_heartbeat_interval", values.number, SiteSettings.heartbeat)


def site_settings(
    config: Mapping[str, Any], name: str, noted: list[str] | None = None
) -> SiteSettings:
    """Parse the section of the site ``name``, and its entry in ``Sites``.

    :param noted: if given, problems are added to this list, and bad values are replaced
        by defaults. If None, one ``SettingsError`` is raised with all problems.
    """
    problems = [] if noted is None else noted
    default = SiteSettings(name)
    if not name.isprintable() or re.search(r"""["'\\$;]|^[\s#)]|\s$""", name):
        problems.append(
            f"Sites: the name {name!r} cannot be part of a submit description;"
            " use none of \" ' \\ $ ;, nothing invisible, and no space at its ends"
        )
    section = Section("", config, problems).section(
        name, required=True, needed_by=f"Sites[{name}]"
    )
    section.no_near_miss(_SITE_KEYS, stock=("max_age",))
    grace = _grace(section, _SITE_WINDOWS)
    access = _access(section)
    entries = (s for s in config.get("Sites", ()) if s.get("name") == name)
    entry = Section(f"Sites[{name}]", next(entries, None), problems)
    heartbeat, quota = _heartbeat(entry), entry.content.get("quota")
    max_age = section.get("max_age", values.number, math.inf) * 60
    bulk_delay = section.get("bulk_delay", values.positive, default.bulk_delay)
    settings = SiteSettings(
        name=name,
        machine_types={
            machine_type: _machine_type(section, machine_type, access)
            for machine_type in section.get(
                "MachineTypes", values.names, list[str](), required=True
            )
        },
        access=access,
        # TARDIS checks the quota. A negative quota means no limit.
        quota=quota if isinstance(quota, int | float) and quota >= 0 else math.inf,
        heartbeat=heartbeat,
        refresh=max(min(max_age, heartbeat), bulk_delay, _SHORTEST_REFRESH),
        bulk_size=section.get("bulk_size", values.count, default.bulk_size),
        bulk_delay=bulk_delay,
        orphans=section.get(
            "orphans", values.one_of("report", "remove"), default.orphans
        ),
        absence=grace.get("absence", duration, default.absence),
        held=grace.get("held", duration, default.held),
        suspended=grace.get("suspended", duration, default.suspended),
        removal=grace.get("removal", or_off(duration), default.removal),
        orphan=grace.get("orphan", duration, default.orphan),
        start=start_window(config, name, problems),
        backoff=_backoff(section),
        lifetime=_lifetime(section, default.lifetime),
        registry=registry_path(config),
    )
    if problems and noted is None:
        # A section that is read several times reports its problem each time.
        raise SettingsError(*dict.fromkeys(problems))
    return settings


def start_window(
    config: Mapping[str, Any], site: str, problems: list[str]
) -> float | None:
    """Return a site's ``grace.start`` in seconds, or None if it is off.

    Our pool factory reads this one key by itself, because the key also applies to sites
    that use another adapter.
    """
    grace = Section("", config, problems).section(site).section("grace")
    return grace.get("start", or_off(positive_duration), SiteSettings.start)


def _grace(section: Section, windows: Collection[str]) -> Section:
    """Return the section ``grace``, and check that it has no keys but ``windows``.

    Also report a window that stands beside ``grace`` because its indentation is wrong.
    Otherwise that window would silently keep its default.
    """
    grace = section.section("grace")
    grace.only(*windows)
    for key in windows:
        if key in section.content:
            section.complain(key, f"belongs under {grace.path}")
    return grace


def _access(section: Section) -> Access:
    backend = section.get("backend", values.one_of("tools", "bindings"), Access.backend)
    executor = section.content.get("executor")
    if executor is not None and backend == "bindings":
        section.complain(
            "executor",
            "cannot be used with 'backend: bindings', which runs no commands;"
            " remove one of the two",
        )
    elif executor is not None and not hasattr(executor, "run_command"):
        section.complain(
            "executor",
            f"expected a tag such as !TardisSSHExecutor, got {type(executor).__name__}",
        )
    timeout = section.get("timeout", positive_duration, Access.timeout)
    return Access(backend, timeout, executor)


def _expression(value: object) -> str:
    """Parse a number or text as a ClassAd expression, and put it on one line."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    return " ".join(values.text(value).strip().splitlines())


def _machine_type(site: Section, name: str, access: Access) -> MachineType:
    configuration = site.section("MachineTypeConfiguration", required=True).section(
        name, required=True
    )
    options = submit_options(configuration.section("SubmitOptions"), access)
    meta = site.section("MachineMetaData", required=True).section(name, required=True)
    meta.only("Cores", "Memory", "Disk")
    meta.get("Cores", _amount, 0.0, required=True)  # Report it if it is missing.
    return MachineType(
        name=name,
        jdl=Path(configuration.get("jdl", _file_name, "", required=True)),
        meta_data={key: meta.get(key, _amount, 0.0) for key in meta.content},
        submit_options=options,
        schedd=ScheddAddress(
            options.get("remote") or options.get("name"), options.get("pool")
        ),
    )


def _file_name(value: object) -> str:
    return str(value) if isinstance(value, Path) else values.text(value)


def _amount(value: object) -> float:
    """Parse cores, memory or disk. TARDIS computes with them, so text is refused."""
    if not isinstance(value, int | float):
        raise ValueError("a number without quotes or unit")
    values.number(value)
    return value


def _lifetime(site: Section, default: float) -> float:
    """Return ``backoff.lifetime``, or ``default`` if ``backoff`` is off or not set."""
    if not isinstance(site.content.get("backoff"), Mapping):
        return default
    return site.section("backoff").get("lifetime", duration, default)


def _backoff(site: Section) -> BackoffSettings | None:
    """Parse a site's ``backoff``. Return None if it is off."""
    if values.is_off(site.content.get("backoff")):
        return None
    default = BackoffSettings()
    section = site.section("backoff")
    section.only("after", "initial", "maximum", "lifetime")
    initial = section.get("initial", positive_duration, default.initial)
    maximum = section.get("maximum", positive_duration, max(default.maximum, initial))
    if maximum < initial:
        section.complain("maximum", f"is shorter than {section.where('initial')}")
    return BackoffSettings(
        section.get("after", values.count, default.after), initial, maximum
    )
