"""Make ``adapter: ResilientHTCondor`` loadable without changing TARDIS.

TARDIS imports an adapter from ``tardis.adapters``, and has no entry point through which
another package could add one. COBalD, however, imports every ``cobald.config.sections``
entry point before it reads a YAML file. Ours is ``section`` below. Importing it runs
the package's ``__init__``, which calls ``install``. That adds an import finder for the
two module names under which TARDIS looks for our adapters.

This happens in every COBalD daemon of the Python environment, even if it does not use
our adapters. So this module imports only the standard library, and the adapters are
imported only when TARDIS asks for them.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

#: The values of ``adapter:`` for our adapters and for TARDIS's own.
OURS = "ResilientHTCondor"
STOCK = "HTCondor"
#: The values of ``__type__:`` for our pool factory and for TARDIS's own.
OUR_FACTORY = "tardis_resilient.create_composite_pool"
STOCK_FACTORY = "tardis.resources.poolfactory.create_composite_pool"

#: For each module name that TARDIS imports, our module that has the adapter.
_ALIASES = {
    "tardis.adapters.sites.resilienthtcondor": "tardis_resilient.site.adapter",
    "tardis.adapters.batchsystems.resilienthtcondor": (
        "tardis_resilient.overlay.adapter"
    ),
}


class _AdapterFinder(MetaPathFinder, Loader):
    """An import hook that provides the modules in ``_ALIASES``."""

    def find_spec(
        self,
        fullname: str,
        path: Sequence[str] | None,
        target: ModuleType | None = None,
    ) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in _ALIASES else None

    def exec_module(self, module: ModuleType) -> None:
        adapter = import_module(_ALIASES[module.__name__]).ResilientHTCondorAdapter
        vars(module)["ResilientHTCondorAdapter"] = adapter


def install() -> None:
    """Let TARDIS import both adapters. Calling this again changes nothing."""
    if not any(isinstance(finder, _AdapterFinder) for finder in sys.meta_path):
        sys.meta_path.append(_AdapterFinder())


def section(content: object) -> None:
    """Reject any setting in a top-level ``tardis_resilient:`` section of COBalD's file.

    The section exists only because its entry point makes COBalD import this package.
    """
    if content:
        raise ValueError(
            "the section 'tardis_resilient' takes no settings: they belong"
            " under TARDIS's 'BatchSystem' and under the site's name"
        )
