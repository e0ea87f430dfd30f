"""Make ``adapter: ResilientHTCondor`` loadable without touching TARDIS.

TARDIS imports adapters from its own namespace and has no entry point for them.
COBalD, however, imports every ``cobald.config.sections`` entry point before it
reads a YAML file, and ours adds an import finder for the two missing names.
That happens in every COBalD daemon of the environment, so this module imports
nothing but the standard library, and the adapters only once they are asked for.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

#: the values of ``adapter:`` for our adapters and for TARDIS's own
OURS, STOCK = "ResilientHTCondor", "HTCondor"
#: the values of ``__type__:`` for our pool factory and for TARDIS's own
OUR_FACTORY = "tardis_resilient.create_composite_pool"
STOCK_FACTORY = "tardis.resources.poolfactory.create_composite_pool"

_ALIASES = {
    "tardis.adapters.sites.resilienthtcondor": "tardis_resilient.site.adapter",
    "tardis.adapters.batchsystems.resilienthtcondor": (
        "tardis_resilient.overlay.adapter"
    ),
}


class _AdapterFinder(MetaPathFinder, Loader):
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
    """Let TARDIS import both adapters"""
    if not any(isinstance(finder, _AdapterFinder) for finder in sys.meta_path):
        sys.meta_path.append(_AdapterFinder())


def section(content: object) -> None:
    """Digest a top-level ``tardis_resilient:`` section, which has no settings"""
    if content:
        raise ValueError(
            "the section 'tardis_resilient' takes no settings: they belong"
            " under TARDIS's 'BatchSystem' and under the site's name"
        )
