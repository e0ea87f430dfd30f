"""Only the folder ``host/`` knows the private names of TARDIS and COBalD.

Our own classes have private names too, and some are the same as theirs, such as
``_state``. So ``self._state`` counts only in a class that inherits from a class of
theirs which has that name. Any other use of one of their names always counts.
"""

import ast
import inspect
import re
import subprocess
import sys
from functools import cache
from importlib import import_module
from pathlib import Path

import cobald.daemon
import pytest
import tardis.resources.drone

from tests.support.cli import ROOT

THEIR_PACKAGES = ("tardis", "cobald")
#: These names have no underscore, but are no part of the plugin interface.
INTERNAL = {"async_execute", "insert_resource", "update_resource", "delete_resource"}
#: These names look private, but belong to Python or to COBalD's YAML files.
PUBLIC = {*dir(type), *dir(re), "__type__", "__args__", "__main__", "__version__"}
REGISTRY_SQL = re.compile(r"\b(FROM|JOIN|INTO|UPDATE) (Resource|Sites|MachineTypes)")


def is_private(name):
    looks_private = re.fullmatch(r"_+[a-z]\w*", name) and name not in PUBLIC
    return bool(looks_private) or name in INTERNAL


def names_in(tree):
    """Return the private names of a tree's attributes, functions and arguments."""
    fields = ("attr", "name", "arg")
    names = (getattr(node, field, None) for node in ast.walk(tree) for field in fields)
    return {name for name in names if isinstance(name, str) and is_private(name)}


@cache
def their_names():
    modules = tardis.resources.drone, cobald.daemon
    folders = (Path(module.__file__).parents[1] for module in modules)
    files = (file for folder in folders for file in folder.rglob("*.py"))
    return set().union(*(names_in(ast.parse(file.read_text())) for file in files))


def inherited_names(cls):
    theirs = (c for c in cls.__mro__ if c.__module__.split(".")[0] in THEIR_PACKAGES)
    return set().union(*(names_in(ast.parse(inspect.getsource(c))) for c in theirs))


def uses_in(source, namespace):
    """Yield the private names of theirs that a module uses.

    :param namespace: a function that returns the module's global names
    """
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            if ast.unparse(node.value) not in ("self", "cls"):
                yield from {node.attr} & their_names()
        elif isinstance(node, ast.keyword):
            yield from {node.arg} & their_names()
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from {node.value} & their_names()
            yield from (match[0] for match in REGISTRY_SQL.finditer(node.value))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                path = f"{getattr(node, 'module', None) or ''}.{alias.name}"
                package, *parts = path.strip(".").split(".")
                if package in THEIR_PACKAGES and not getattr(node, "level", 0):
                    yield from (part for part in parts if part.startswith("_"))
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and node.bases:
            yield from names_in(node) & inherited_names(namespace()[node.name])


def test_no_file_outside_host_uses_a_private_name():
    found = {}
    for file in (ROOT / "tardis_resilient").rglob("*.py"):
        parts = file.relative_to(ROOT).with_suffix("").parts
        module = ".".join(parts).removesuffix(".__init__")
        if parts[1] != "host":
            uses = uses_in(file.read_text(), lambda m=module: vars(import_module(m)))
            if names := sorted(uses):
                found[module] = names
    assert found == {}


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("def f(drone): return drone._supply", ["_supply"]),
        ("def f(drone): vars(drone).pop('__service_unit__')", ["__service_unit__"]),
        ("def f(partial): partial(__leaf__=True)", ["__leaf__"]),
        ("def f(plugin): plugin.async_execute()", ["async_execute"]),
        ("from cobald.interfaces._pool import Pool", ["_pool"]),
        ("query = 'SELECT * FROM Sites'", ["FROM Sites"]),
        ("class Ours(Drone):\n def f(self): self._state = 1", ["_state"]),
        ("class Ours(Drone):\n def _database(self): pass", ["_database"]),
        ("class Ours(Drone):\n def f(self): self._ours = self.state", []),
        ("class Ours(dict):\n def f(self): self._state = 1", []),
    ],
)
def test_scan_finds_each_kind_of_use(source, names):
    namespace = {"Drone": tardis.resources.drone.Drone, "__name__": "ours"}
    exec(source, namespace)
    assert list(uses_in(source, lambda: namespace)) == names


def test_what_the_commands_import_of_host_loads_no_drone_of_tardis():
    code = "import sys, tardis_resilient.host.registry, tardis_resilient.host.lock\n"
    code += "print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    heavy = r"\b(tardis\.(?:resources|plugins|configuration)|cobald\.daemon)\b"
    assert re.findall(heavy, modules) == []
