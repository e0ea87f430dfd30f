"""Find out what COBalD and TARDIS would refuse at the start, and start nothing.

We let their own code go through the configuration, but take the place of each call that
would make an object: we only import what is named, and try the arguments against its
signature. COBalD's own controllers and decorators also check the values, on a blank
object that is never run. Each function gives one message for each problem.
"""

import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence, ValuesView
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from cobald.daemon.config.mapping import (
    ConfigurationError,
    SectionPlugin,
    load_configuration,
)
from cobald.daemon.core.config import (
    PipelineTranslator,
    get_entrypoints,
    load_section_plugins,
)
from cobald.interfaces import Pool

from .. import plugin
from ..settings import SettingsError, start_window, values
from ..settings.values import Section
from . import daemon, dry_logging
from .classes import adapter_class, load_name, plugin_class
from .document import FACTORY_TAGS, SUFFIXES, TARDIS_EXECUTORS, TARDIS_TAGS, Document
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
_REST_SERVICE = "tardis.rest.service"


class _StandIn:
    """Takes the place of an object."""


class _Pool(_StandIn):
    """Takes the place of a pool, and of an object that may be one."""

    supply = demand = utilisation = allocation = 0


def of_cobald(path: Path, document: Document) -> Iterator[str]:
    """Check the file's name, its sections, its logging and its pipeline."""
    content = dict(document.content)
    if path.suffix not in SUFFIXES:
        yield f"{path}: COBalD needs a name that ends in {' or '.join(SUFFIXES)}"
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
        if isinstance(element, Tagged) and element.tag in FACTORY_TAGS:
            if index < len(pipeline) - 1:
                yield f"{element.where}: {element.tag} has to be the last element"
                return
    yield from _translate({"pipeline": pipeline}, "pipeline", document)


def of_tags(node: object) -> Iterator[str]:
    """Check that COBalD's own file has none of the tags that TARDIS adds to PyYAML.

    COBalD copies PyYAML's tags once it has imported its first plugin. So it knows only
    the tags of that plugin's module.
    """
    if isinstance(node, Tagged):
        if node.tag in TARDIS_TAGS:
            first = get_entrypoints("cobald.config.yaml_constructors")[0].module_name
            if not TARDIS_EXECUTORS.get(node.tag, "").startswith(f"{first}."):
                yield f"{node.where}: in COBalD's file, write !Tardis{node.tag[1:]}"
        node = node.value
    children = node.values() if isinstance(node, Mapping) else node
    for child in children if isinstance(children, list | ValuesView) else ():
        yield from of_tags(child)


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
            hint = f"; did you mean {near}?" if near else ""
            plugins.complain(name, f"{error}{hint}")
        settings = plugins.section(name)
        for key in _PLUGIN_KEYS.get(name, ()):
            parse = values.count if key == "port" else values.text
            settings.get(key, parse, None, required=True)
    return problems


def of_adapters(document: Document) -> list[str]:
    """Check what TARDIS needs of any adapter. ``Sites`` has to be well-formed."""
    problems: list[str] = []
    config = document.tardis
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
            if size.get("Cores", values.positive, 0.0, required=True):
                if isinstance(size.content["Cores"], str):
                    size.complain("Cores", "expected a number without quotes")
        if not document.stock_factory:
            start_window(config, entry["name"], problems)
    return problems


def _translate(node: object, where: str, document: Document) -> Iterator[str]:
    """Let COBalD build the objects of a node, with stand-ins for the objects."""
    try:
        _DryTranslator().translate_hierarchy(  # type: ignore[no-untyped-call]
            _without_tags(node, document), where=where
        )
    except ConfigurationError as error:
        yield f"{error.where}: {error.what}"
    except (Exception, SystemExit) as error:  # An import can raise anything.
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
    is_class = isinstance(factory, type)
    module = factory.__module__ if is_class else ""
    result = _StandIn() if is_class and not issubclass(factory, Pool) else _Pool()
    if is_class:
        # COBalD's @service hides the signature of a class, but not of its __init__.
        blank = object.__new__(factory) if module.startswith(_PLAIN_CLASSES) else None
        factory = partial(factory.__init__, blank)
    try:
        signature = inspect.signature(factory or (lambda *_, **__: None))
        given = signature.bind(*positional, **keywords)
        if module.startswith(_PLAIN_CLASSES):
            _run_checks(factory, signature, given.arguments)
        elif module == _REST_SERVICE:  # It hands all further keywords to uvicorn.
            further = {key: v for key, v in keywords.items() if key != "users"}
            inspect.signature(load_name("uvicorn.Config")).bind("", **further)
    except Exception as error:
        raise ValueError(f"{name}: {_explain(error, factory)}") from None
    return result


def _run_checks(
    initialise: Callable[..., None], signature: inspect.Signature, given: dict[str, Any]
) -> None:
    """Let one of COBalD's classes check its arguments, on an object that never runs."""
    if type(given.get("target")) is _StandIn:
        raise ValueError("needs a pool or a decorator as the next element")
    for key, value in given.items():
        if type(signature.parameters[key].default) in (int, float):
            if type(value) not in (int, float):
                raise ValueError(f"{key}: expected a number, got {value!r}")
            if key in ("interval", "window") and value < 0:
                raise ValueError(f"{key}: cannot be negative")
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
