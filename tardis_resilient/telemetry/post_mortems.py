"""The log lines about drones whose job was held or ended badly."""

from collections.abc import Sequence

from ..core.model.decision import Decision
from ..core.model.reasons import Reason
from ..wording import abbreviate, escape_control, excerpt, format_duration
from .log import site_logger

_LINES_OF_STDERR = 10


def log(decision: Decision, stderr: bytes) -> None:
    """Log what happened to one drone's job, with the last lines of its stderr."""
    lines = stderr.decode(errors="replace").splitlines()[-_LINES_OF_STDERR:]
    tail = "".join(f"\n    | {escape_control(line)}" for line in lines)
    site_logger.warning(
        "Post-mortem: drone %s, job %s, %s.%s %s",
        decision.drone,
        decision.evidence["job"],
        _what_happened(decision),
        _where(decision),
        f"Its stderr ends with:{tail}" if lines else "There is no stderr to show.",
    )


def log_summary(decisions: Sequence[Decision]) -> None:
    """Log one line for drones that are too many to get a post-mortem each."""
    site_logger.warning(
        "More drones were held or failed: %s. The first %s.%s For the others, run"
        " 'tardis-resilient logs'.",
        abbreviate([str(decision.drone) for decision in decisions]),
        _what_happened(decisions[0]),
        _where(decisions[0]),
    )


def _where(decision: Decision) -> str:
    """Return a sentence that names the worker node, or nothing if there was none."""
    host = decision.evidence.get("host")
    return f" It last ran on {excerpt(host)}." if host else ""


def _what_happened(decision: Decision) -> str:
    """Return the rest of the sentence "The job ..."."""
    facts = decision.evidence
    if "status" not in facts:
        return "left the queue without having joined the overlay; no history says how"
    message = excerpt(facts["message"] or "no reason").rstrip(".")
    signal, code = facts["signal"], facts["exit_code"]
    exited = f"exited by signal {signal}" if signal else f"exited with code {code}"
    after = "" if facts["ran"] is None else f" after {format_duration(facts['ran'])}"
    if decision.reason is Reason.HELD:
        held = f"is held (code {facts['hold_code']}): {message}"
        return f"{held}; it {exited}" if signal or code else held
    if decision.reason is Reason.RESTARTED:
        how = message if code is None and signal is None else f"it {exited}"
        return f"failed, and is queued for another try; {how}"
    if decision.reason is Reason.FAILED:
        return exited + after
    if facts["status"] == "REMOVED":
        return f"was removed{after}, without having joined the overlay: {message}"
    return f"{exited}{after}, without having joined the overlay"
