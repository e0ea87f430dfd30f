"""The base class of our site adapter."""

from collections.abc import Iterator
from types import SimpleNamespace

from tardis.interfaces.siteadapter import SiteAdapter


class NamedSiteAdapter(SiteAdapter):
    """A site adapter whose properties ``machine_type`` and ``site_name`` work.

    TARDIS's properties read two private attributes, which each adapter has to set.
    """

    def __init__(self, machine_type: str, site_name: str):
        self._machine_type = machine_type
        self._site_name = site_name


def lacking() -> Iterator[str]:
    """Yield each private attribute that TARDIS's property does not read."""
    for name in ("machine_type", "site_name"):
        adapter = SimpleNamespace(**{f"_{name}": "probe"})
        try:
            works = getattr(SiteAdapter, name).fget(adapter) == "probe"
        except AttributeError:
            works = False
        if not works:
            yield f"SiteAdapter._{name}"
