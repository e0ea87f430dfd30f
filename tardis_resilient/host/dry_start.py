"""Find out what COBalD and TARDIS would refuse at the start, and start nothing.

We let their own code go through the configuration, but take the place of each call that
would make an object: we only import what is named, and try the arguments against its
signature. Each function yields one message for each problem.
"""

import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from cobald.daemon.config.mapping import (
    ConfigurationError,
    SectionPlugin,
    load_configuration,
)
from cobald.daemon.core.config import PipelineTranslator, load_section_plugins

from .. import plugin
from ..settings import SettingsError, values
from ..settings.values import Section
from . import daemon, dry_logging
from .classes import adapter_class, load_name, plugin_class
from .document import SUFFIXES, Document
from .yaml_file import Tagged

#: The keys without which each of TARDIS's plugins cannot be made.
_PLUGIN_KEYS = {
    "Auditor": ("host", "port"),
    "ElasticsearchMonitoring": ("index", "host", "port"),
    "PrometheusMonitoring": ("addr", "port"),
    "SqliteRegistry": ("db_file",),
    "TelegrafMonitoring": ("host", "port"),
}
#: The ``__init__`` of a class in these packages only checks and stores its arguments.
_PLAIN_CLASSES = ("cobald.controller.", "cobald.decorator.")


class _StandIn:
    """Takes the place of each object, and can pass for an empty pool."""

    supply = demand = utilisation = allocation = 0


def of_cobald(path: Path, document: Document) -> Iterator[str]:
    """Check the file's name, its sections, its logging and its pipeline."""
    content = dict(document.content)
    if path.suffix not in SUFFIXES:
        yield f"{path}: COBalD reads YAML only from a name in {' or '.join(SUFFIXES)}"
    if "logging" in content:
        yield from dry_logging.problems(content.pop("logging"))
    sections: Any = [
        SectionPlugin(each.section, _digest_for(each), each.requirements)
        for each in load_section_plugins("cobald.config.sections")
    ]
    try:
        load_configuration({str(k): v for k, v in content.items()}, sections)
    except (ConfigurationError, ValueError) as error:
        yield f"{path}: {getattr(error, 'what', error)}"
    if "pipeline" in content:
        yield from _of_pipeline(content["pipeline"], document)


def _digest_for(section: "SectionPlugin[Any]") -> Callable[[Any], None]:
    """Return what to call with a section's content. Only our own call is harmless."""
    return plugin.section if section.digest is plugin.section else lambda _: None


def _of_pipeline(pipeline: object, document: Document) -> Iterator[str]:
    if not isinstance(pipeline, list) or not pipeline:
        yield "pipeline: expected a list, with a pool factory as its last element"
        return
    for index, element in enumerate(pipeline):
        keys = element.keys() if isinstance(element, Mapping) else set()
        if not (isinstance(element, Tagged) or keys & {"__type__", "pipeline"}):
            yield f"pipeline[{index}]: has neither a !Tag nor a '__type__'"
            return
    yield from _translate({"pipeline": pipeline}, "pipeline", document)


def of_tardis(document: Document) -> list[str]:
    """Check the plugins, and each object and file that TARDIS's part names.

    The executors are left out, because the commands really make them.
    """
    problems: list[str] = []
    for name, section in document.tardis.items():
        if isinstance(section, Mapping):
            section = {key: v for key, v in section.items() if key != "executor"}
        problems += _translate(section, str(name), document)
    if document.stock_factory and document.tardis.get("Plugins", {}) is None:
        problems.append("Plugins: is empty, which TARDIS's pool factory cannot take")
    plugins = Section("", document.tardis, problems).section("Plugins")
    for name in plugins.content:
        try:
            plugin_class(str(name))
        except SettingsError as error:
            near = values.nearest(str(name), _PLUGIN_KEYS.keys() - {name}, 0.6)
            plugins.complain(
                name, f"{error}{f'; did you mean {near}?' if near else ''}"
            )
        settings = plugins.section(name)
        for key in _PLUGIN_KEYS.get(name, ()):
            parse = values.count if key == "port" else values.text
            settings.get(key, parse, None, required=True)
    return problems


def of_adapters(config: Mapping[str, Any]) -> list[str]:
    """Check what TARDIS needs of any adapter. ``Sites`` has to be well-formed."""
    problems: list[str] = []
    top = Section("", config, problems)
    try:
        adapter_class("batchsystems", config["BatchSystem"]["adapter"])
        for entry in config["Sites"]:
            adapter_class("sites", entry["adapter"])
    except SettingsError as error:
        problems += error.problems
    for entry in config["Sites"]:
        site = top.section(entry["name"], required=True)
        sizes = site.section("MachineMetaData", required=True)
        for name in site.get("MachineTypes", values.names, list[str](), required=True):
            size = sizes.section(name, required=True)
            size.get("Cores", values.positive, 0.0, required=True)
    return problems


def _translate(node: object, where: str, document: Document) -> Iterator[str]:
    """Let COBalD build the objects of a node, with stand-ins for the objects."""
    try:
        _DryTranslator().translate_hierarchy(  # type: ignore[no-untyped-call]
            _without_tags(node, document), where=where
        )
    except ConfigurationError as error:
        yield f"{error.where}: {error.what}"
    except Exception as error:
        yield f"{where}: {error}"


class _DryTranslator(PipelineTranslator):
    def construct(self, mapping: dict[str, Any], **more: Any) -> _StandIn:
        keywords = {**mapping, **more}
        name, positional = str(keywords.pop("__type__")), keywords.pop("__args__", [])
        return _try_call(name, load_name(name), positional, keywords)


def _without_tags(node: Any, document: Document) -> Any:
    """Return the node as COBalD's loader would give it, but with stand-ins."""
    if isinstance(node, list):
        return [_without_tags(item, document) for item in node]
    if isinstance(node, Mapping):
        if "user_data" in node and not Path(str(node["user_data"])).is_file():
            raise ValueError(f"user_data: there is no file {node['user_data']}")
        return {key: _without_tags(item, document) for key, item in node.items()}
    if not isinstance(node, Tagged):
        return node
    arguments = _without_tags(node.value, document) or []
    keywords = arguments if isinstance(arguments, Mapping) else {}
    positional = [] if keywords else arguments
    factory = document.tag_target(node.tag)

    def call(*first: object) -> _StandIn:
        name = f"{node.tag} at {node.where}"
        return _try_call(name, factory, [*first, *positional], keywords)

    # For a controller or a decorator, COBalD makes a template and adds the pool later.
    return daemon.template(call) if hasattr(factory, "s") else call()


def _try_call(
    name: str, factory: Any, positional: Sequence[object], keywords: Mapping[str, Any]
) -> _StandIn:
    """Raise ``ValueError`` if the call would fail. None stands for any factory."""
    if isinstance(factory, type):
        # COBalD's @service hides the signature of a class, but not of its __init__.
        is_plain = factory.__module__.startswith(_PLAIN_CLASSES)
        blank = object.__new__(factory) if is_plain else None
        factory = partial(factory.__init__, blank)  # type: ignore[misc]
    else:
        is_plain = False
    try:
        signature = inspect.signature(factory or (lambda *_, **__: None))
        given = signature.bind(*positional, **keywords).arguments
        if is_plain:
            _run_checks(factory, signature, given)
    except Exception as error:
        raise ValueError(f"{name}: {_explain(error, factory)}") from None
    return _StandIn()


def _run_checks(
    initialise: Callable[..., None], signature: inspect.Signature, given: dict[str, Any]
) -> None:
    """Let one of COBalD's classes check its arguments, on an object that never runs."""
    for key, value in given.items():
        if type(signature.parameters[key].default) in (int, float):
            if type(value) not in (int, float):
                raise ValueError(f"{key}: expected a number, got {value!r}")
    others = (value for key, value in given.items() if key != "target")
    if all(isinstance(value, int | float | str | None) for value in others):
        initialise(**given)


def _explain(error: Exception, factory: Any) -> str:
    if isinstance(error, AssertionError):
        # COBalD's assertions have no message, so we show the statement.
        statement = traceback.extract_tb(error.__traceback__)[-1].line or ""
        return f"COBalD requires {statement.removeprefix('assert ')}"
    if "required argument: 'target'" in str(error):
        return f"needs a pool after it, such as '__type__: {plugin.OUR_FACTORY}'"
    if "unexpected keyword argument 'target'" in str(error):
        return "takes no pool, so it has to be the last element"
    with suppress(TypeError, ValueError):
        if isinstance(error, TypeError):
            names = inspect.signature(factory).parameters.keys() - {"target"}
            return f"{error}; it takes {', '.join(sorted(names)) or 'no arguments'}"
    return str(error)
