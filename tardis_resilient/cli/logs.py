"""``logs``: what became of one drone's job, and the end of its output"""

from contextlib import suppress
from datetime import datetime, timezone
from typing import Any

from .. import registry
from ..condor.interface import (
    COMPLETED,
    REMOVED,
    RUNNING,
    STATUS_NAMES,
    Schedd,
    Story,
    parse_job_id,
)
from ..failures import Failure
from ..wording import harmless
from .setup import Setup
from .view import routes

_BYTES, _LINE_LENGTH = 65536, 1000
#: seconds after a job's end in which its own output may still be written
_LAST_WRITE = 60


class NotFound(Exception):
    pass


async def logs(setup: Setup, drone: str, *, lines: int, scan: int) -> dict[str, Any]:
    drone = drone.strip()
    if not drone or not drone.isprintable():
        raise NotFound(f"{drone!r} is neither a drone uuid nor a job id")
    schedd, story, source = await _find(setup, drone, scan)
    job = story.job
    over = job.status in (REMOVED, COMPLETED)
    return {
        "ok": True,
        "drone": job.uuid or job.named,
        "job_id": job.id,
        "schedd": schedd.label,
        "source": source,
        "status": STATUS_NAMES.get(job.status, str(job.status)),
        "exit_code": story.exit_code,
        "signal": story.signal,
        "reason": story.reason and harmless(story.reason[:_LINE_LENGTH]),
        "submitted": _date(job.queued),
        "started": _date(story.started),
        "ended": _date(job.changed) if over else None,
        "stdout": await _output(schedd, story, story.stdout, lines),
        "stderr": await _output(schedd, story, story.stderr, lines),
    }


async def _find(setup: Setup, drone: str, scan: int) -> tuple[Schedd, Story, str]:
    """From the queues if it is in one, else from the histories"""
    keys = [drone]
    if setup.registry is not None and not parse_job_id(drone):
        with suppress(Failure):  # a job without tags may not name its drone at all
            entries = await registry.load(setup.registry, traceless=True)
            ids = (parse_job_id(e.job_id) for e in entries if e.uuid == drone)
            keys += filter(None, ids)
    schedds = [route.schedd for route in routes(setup.sites)]
    if not schedds:
        raise NotFound("no site of this configuration uses HTCondor")
    failures = []
    for source in ("queue", "history"):
        for schedd in schedds:
            try:
                stories = await schedd.stories(
                    keys, history=source == "history", scan=scan
                )
            except Failure as failure:
                failures.append(
                    f" Cannot read the {source} of {schedd.label}: {failure}"
                )
                continue
            if not parse_job_id(drone):
                stories = [
                    s for s in stories if (s.job.uuid or s.job.named) in (drone, None)
                ]
                stories.sort(key=lambda s: (s.job.uuid or s.job.named) is None)
            if stories:
                return schedd, stories[0], source
    raise NotFound(
        f"Found {drone} neither in the queue nor in the last {scan} records of the"
        f" history; --scan reads further back.{''.join(failures)}"
    )


def _date(stamp: int | None) -> str | None:
    with suppress(ValueError, OverflowError, OSError):
        if stamp:
            return datetime.fromtimestamp(stamp, timezone.utc).isoformat()
    return None


async def _output(
    schedd: Schedd, story: Story, path: str | None, lines: int
) -> dict[str, Any]:
    output: dict[str, Any] = {"path": path, "lines": [], "cut": False, "note": None}
    if not path or path == "/dev/null":
        return output | {"note": "The JDL sends it to /dev/null."}
    if story.started is None:
        return output | {"note": "The job has never started."}
    try:
        tail = await schedd.tail(path, _BYTES)
    except Failure as failure:
        if "No such file" not in str(failure):
            return output | {"note": f"It cannot be read: {failure}"}
        gone = "The file is gone: deleted, rotated away, or on another machine."
        return output | {"note": _never_transferred(story) or gone}
    if not tail.data:
        return output | {"note": _never_transferred(story) or "The file is empty."}
    text = tail.data.decode(errors="backslashreplace").replace("\r\n", "\n")
    found = text.removesuffix("\n").split("\n")
    shown = [harmless(line.expandtabs()) for line in found[-lines:]]
    output["lines"] = [line[-_LINE_LENGTH:] for line in shown]
    output["cut"] = (
        tail.size > len(tail.data) or len(found) > lines or output["lines"] != shown
    )
    if story.job.status in (REMOVED, COMPLETED):
        if tail.modified > story.job.changed + _LAST_WRITE:
            output["note"] = "The file was written after this job ended, by another."
    return output


def _never_transferred(story: Story) -> str | None:
    if story.job.status == RUNNING:
        return (
            "It is transferred only when the job exits;"
            f" 'condor_tail {story.job.id}' may show it now."
        )
    if story.spooled:
        return "It is in the schedd's spool, which is cleared when the job leaves."
    if story.job.status != COMPLETED:
        return "It was never transferred: the job did not exit by itself."
    return None
