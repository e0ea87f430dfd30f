import ast
import re
import shutil
import sys
from configparser import ConfigParser
from importlib.metadata import packages_distributions

from tests.support.cli import ROOT, install


def imported_packages():
    for file in (ROOT / "tardis_resilient").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_package_that_we_import_is_declared():
    (setup := ConfigParser()).read(ROOT / "setup.cfg")
    lines = setup["options"]["install_requires"].lower().split()
    declared = {re.match(r"[\w-]+", line)[0] for line in lines}
    owners = packages_distributions()
    foreign = {*imported_packages()} - sys.stdlib_module_names
    assert "pydantic" in foreign
    assert not {
        package
        for package in foreign
        if not declared
        & {name.lower().replace("_", "-") for name in owners.get(package, [package])}
    }


def test_every_file_of_the_package_is_installed(tmp_path):
    def files(folder):
        found = (folder / "tardis_resilient").rglob("*")
        return {f.relative_to(folder) for f in found if "__pycache__" not in f.parts}

    junk = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "tests")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=junk)
    assert files(install(source, tmp_path / "installed")) == files(ROOT)
