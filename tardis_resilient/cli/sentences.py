"""A plain sentence for each entry of the journal"""

from ..core.model.decision import Evidence
from ..core.model.reasons import Cause, Reason
from ..journal import decisions
from ..journal.decisions import Entry
from ..wording import excerpt, format_duration, format_time

_RELEASE = "We released it, so that TARDIS shuts it down."
_ABSENT = "It has been missing for too long, on the word of {collectors} ({})."
#: In braces: evidence, ``site``, ``job``, ``new``, and what ``_derived`` adds. Other
#: reasons get the sentence "This is so because ...", unless they are ``_IMPLIED``.
_SENTENCES = {
    Reason.ORDERED: "TARDIS ordered it: machine type {machine_type} at {site}.",
    Reason.RESTORED: "The daemon restarted, and took it over from the registry.",
    Reason.SUBMITTED: "The schedd took its job, {job}.",
    Reason.SUBMIT_REFUSED: "The schedd refused its job.",
    Reason.SUBMIT_UNANSWERED: "Its submit got no reply, and may have made a job.",
    Reason.QUEUE_UNKNOWN: "It may have a job, but the schedd does not say: {error}.",
    Reason.NOT_SUBMITTED: "No job was submitted: {error}.",
    Reason.ADOPTED: "The queue showed its job {job}, which we adopted.",
    Reason.JOB_STATUS: "Its job {job} is {status}.",
    Reason.NOT_IN_QUEUE: (
        "The queue did not show its job. We wait {window} for it (grace.absence)."
    ),
    Reason.AD_STILL_RENEWED: "We keep it, as it still renews its slot ad.",
    Reason.BACK_IN_QUEUE: "Its job {job} is back in the queue.",
    Reason.MISSING_TOO_LONG: "Its job stayed missing for grace.absence.",
    Reason.END_IN_HISTORY: "The history shows that its job has ended.",
    Reason.LEFT_QUEUE: "Its job has left the queue.",
    Reason.CLEARED: "We cleared its completed job from the queue.",
    Reason.FORCED_OUT: "We forced its job out, {window} after its removal.",
    Reason.JOB_END: "Its job {job} {end}.",
    Reason.HELD: "The hold has code {hold_code}: {message}.",
    Reason.RESTARTED: "Its job failed, and is queued for another try.",
    Reason.ENDED_UNJOINED: "It ended early, and had never joined the overlay.",
    Reason.ACTED: "We {done} its job {job}.",
    Reason.REMOVAL_REFUSED: "The schedd {schedd} refused to remove its job {job}.",
    Reason.INTEGRATED: "TARDIS waits for its startd to join the overlay.",
    Reason.JOINED: "It joined the overlay as {slot}.",
    Reason.SLOT_STATE: "Its slot is {new}{with_payloads}.",
    Reason.AD_MISSING: "Its ad is missing from {collectors}{last_payloads}.",
    Reason.SLOT_IN_OWNER: "Its slot is in state Owner{with_payloads}.",
    Reason.COUNTDOWN: "{delay}{countdown}",
    Reason.BACK_IN_OVERLAY: "Its ad is back{with_payloads}.",
    Reason.BACK_AFTER_RELEASE: "Its ad is back{with_payloads}, after its release.",
    Reason.ABSENT_TOO_LONG: _ABSENT.replace("{}", "grace.absence"),
    Reason.LIMIT_REACHED: _ABSENT.replace("{}", "grace.limit"),
    Reason.NEVER_JOINED: "It has not joined {collectors} in time (grace.join).",
    Reason.HAS_PAYLOAD: "We keep it, as {by} shows a payload on it.",
    Reason.SCHEDD_SILENT: (
        "The overlay's schedd {schedds} does not say whether it has a payload. We wait"
        " {window} for that (grace.absence)."
    ),
    Reason.NO_PAYLOAD: "No payload shows on it. {asked}",
    Reason.RELEASED: _RELEASE,
    Reason.RELEASED_AT_LIMIT: _RELEASE,
    Reason.RELEASED_UNJOINED: _RELEASE,
    Reason.DRAIN_ORDERED: "The operator {by} ordered its drain.",
    Reason.DRAIN_ASKED: "TARDIS asked for its drain{with_payloads}.",
    Reason.DRAIN_SENT: "Its startd took our request to drain.",
    Reason.STOP_ASKED: "TARDIS asked us to stop its job.",
    Reason.TERMINATE_ASKED: "TARDIS asked us to remove its job.",
    Reason.ENDING: "It is to end: {cause}.",
    Reason.GONE: "It is gone.",
    Reason.DUPLICATE: "We removed its second job, {job}.",
    Reason.LATE: "We removed the job {job}, as TARDIS had given the drone up.",
    Reason.ORPHAN_FOUND: "Its job {job} is an orphan: TARDIS does not know the drone.",
    Reason.ORPHAN: "We removed the orphan job {job} ('orphans: remove').",
    Reason.OUTAGE_BEGAN: "The {daemon} {name} stopped answering: {error}.",
    Reason.OUTAGE_ENDED: "The {daemon} {name} answers again, after {lasted}.",
    Reason.COLLECTOR_RESTARTED: "The collector {collector} has restarted.",
    Reason.MASS_ABSENCE: (
        "{vanished} of {expected} drones vanished together. None is released for"
        " absence for {window}."
    ),
    Reason.MASS_ABSENCE_EXPLAINED: "The drones that vanished together had just ended.",
    Reason.PAUSE_BEGAN: "The operator {by} paused {what} until {until}{note}.",
    Reason.PAUSE_ENDED: "The pause of {what} is over.",
}
#: the entry before or after tells the same
_IMPLIED = (Reason.SUBMIT_BEGAN, Reason.FOUND, Reason.FAILED)
#: the changes of status that no change of phase comes with
_VERDICTS = (Reason.SLOT_STATE, Reason.DRAIN_SENT)
_DELAYS = {
    "warm-up": "A young collector cannot show absence (grace.collector_warmup). ",
    "mass absence": "After a mass absence, we wait one grace.collector_warmup. ",
    "silence": "The collector that had its ad gives no answer. ",
}


class _Words(dict[str, str]):
    def __missing__(self, _: str) -> str:
        return "(unknown)"


def sentence(entry: Entry) -> str | None:
    """None if the entry would add nothing for a reader"""
    if entry.subject in (decisions.JOB_VERDICT, decisions.STARTD_VERDICT):
        if entry.reason not in _VERDICTS:
            return None
    if entry.reason in _IMPLIED or (
        entry.subject == decisions.INTENT and entry.reason is Reason.DRAIN_ORDERED
    ):
        return None
    if (template := _SENTENCES.get(entry.reason)) is None:
        return f"{entry.reason.value[0].upper()}{entry.reason.value[1:]}."
    facts = {"site": entry.site, "job": entry.job, "new": entry.new, **entry.evidence}
    words = _Words({k: _in_words(k, v) for k, v in facts.items() if v is not None})
    words.update(_derived(entry, words))
    return template.format_map(words)


def cause_in_words(name: object) -> str:
    cause = Cause.__members__.get(str(name))
    return cause.value if cause else "unknown"


def count_of(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def job_end(facts: Evidence) -> str:
    """Completes "Its job ...", from the evidence of ``JOB_END``"""
    if facts.get("status") == "REMOVED":
        return f"was removed: {excerpt(facts.get('message') or 'no reason given')}"
    if signal := facts.get("signal"):
        return f"exited by signal {signal}"
    return f"exited with code {facts.get('exit_code')}"


def _in_words(name: str, value: object) -> str:
    match name, value:
        case "window" | "lasted", float(seconds) | int(seconds):
            return format_duration(seconds)
        case "until", float(moment) | int(moment):
            return format_time(moment)
        case "status" | "new", _:
            return str(value).lower().replace("_", " ")
        case "cause", _:
            return cause_in_words(value)
        case "delay", str(delay):
            return _DELAYS.get(delay, "")
        case "note", str(note):
            return note and f": {excerpt(note).rstrip('.')}"
        case _, tuple(names):
            value = ", ".join(names)
    return excerpt(str(value)).rstrip(".")


def _derived(entry: Entry, words: _Words) -> dict[str, str]:
    """The parts of a sentence that take more than one fact"""
    facts = entry.evidence
    match entry.reason:
        case Reason.JOB_END:
            return {"end": job_end(facts).rstrip(".")}
        case Reason.NO_PAYLOAD:
            asked = f"We asked the overlay's schedds: {words['schedds']}."
            if facts.get("silent"):
                asked += f" No answer came from {words['silent']}."
            return {"asked": asked if facts.get("schedds") else "We know of no schedd."}
        case Reason.COUNTDOWN:
            countdown = "Its window stands still."
            if (left := facts.get("left")) is not None:
                due = format_time(entry.at + left)
                countdown = f"We wait for its ad until {due} ({words['setting']})."
            return {"delay": words.get("delay", ""), "countdown": countdown}
    if entry.payloads is None:
        return {"with_payloads": "", "last_payloads": ""}
    payloads = count_of(entry.payloads, "payload")
    return {
        "with_payloads": f", with {payloads}",
        "last_payloads": f". It last had {payloads}",
    }
