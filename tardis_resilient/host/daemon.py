"""What we need of COBalD's daemon beyond its public interface."""

from collections.abc import Callable, Iterator

import cobald.daemon
from cobald.interfaces import Partial

from . import UnknownTardis


def is_running() -> bool:
    """Return whether this process is a COBalD daemon. A test or a script that only
    makes adapters is not."""
    # COBalD's public flag, ``runtime.running``, is set by another thread. That can be
    # later than the moment at which the configuration is loaded.
    return bool(cobald.daemon.runtime._meta_runner.running.is_set())


def deferred_pool(make_pool: Callable[[], object]) -> object:
    """Return a placeholder for the last element of COBalD's pipeline. COBalD calls
    ``make_pool`` when it builds the pipeline."""
    return _partial(make_pool, is_last=True)


def template(make: Callable[..., object]) -> object:
    """Return a placeholder that COBalD calls with the next element of its pipeline."""
    return _partial(make, is_last=False)


def _partial(make: Callable[..., object], *, is_last: bool) -> object:
    try:
        return Partial(make, __leaf__=is_last)  # type: ignore[arg-type, type-var]
    except TypeError:
        raise UnknownTardis("keyword __leaf__ in COBalD's Partial") from None


def lacking() -> Iterator[str]:
    """Yield what ``is_running`` needs and COBalD does not have."""
    if not hasattr(getattr(cobald.daemon.runtime, "_meta_runner", None), "running"):
        yield "_meta_runner.running in COBalD's runtime"
