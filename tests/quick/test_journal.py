"""The journal's file: its size, its age, its owner, and its format"""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml

from tardis_resilient.core.model.decision import Decision, Evidence
from tardis_resilient.core.model.reasons import Cause, Reason
from tardis_resilient.core.orders import Order, OrderKind
from tardis_resilient.failures import Failure
from tardis_resilient.journal import decisions, orders, writer
from tardis_resilient.journal.file import JournalFile
from tardis_resilient.journal.writer import Writer
from tests.support import cli

DAY = 86400
REGISTRY = Path("drones.db")
#: a dump of what a daemon wrote in format 1, and the names that it can have
FORMAT_1 = Path(__file__).with_name("journal-format-1.sql")
LIST_KEYS = [
    k for k, kind in Evidence.__annotations__.items() if kind == tuple[str, ...]
]


@pytest.fixture
def file(config):
    config["Plugins"] = {"SqliteRegistry": {"db_file": str(REGISTRY)}}
    Path("cobald.yaml").write_text(yaml.safe_dump(cli.document(config)))
    return JournalFile(REGISTRY)


def decision(at, drone, reason=Reason.SUBMITTED, **evidence):
    return Decision(at, reason, drone, "Site", None, None, evidence)


def drones_in(file):
    with file.reading() as journal:
        return [
            d for (d,) in journal.execute("SELECT drone FROM decisions ORDER BY id")
        ]


def test_30_days_are_kept(file):
    with file.writing() as journal:
        orders.give(journal, [Order(OrderKind.SUBMITS, "", 0, DAY, "ada")])
    Writer(REGISTRY, 0).write([decision(0, "old"), decision(2 * DAY, "new")], DAY, 0, 0)
    (daemon := Writer(REGISTRY, DAY)).write([], DAY, 0, 0)
    daemon.write([], 31.5 * DAY, 0, 0)
    assert drones_in(file) == ["new"]
    with file.reading() as journal:
        assert decisions.deleted_before(journal) == 2 * DAY
        assert len(decisions.runs(journal)) == 1
        assert orders.ending_after(journal, 0) == []


def test_size_is_bounded_and_drones_without_a_job_go_first(file):
    daemon = Writer(REGISTRY, 0)

    def flood(name, reason):
        for part in range(40):
            batch = [decision(1, f"{name}{part}-{n}", reason) for n in range(500)]
            daemon.write(batch, 1, 0, 0)
            assert file.path.stat().st_size < 600_000

    with patch.multiple(writer, MAX_BYTES=500_000, _ROWS_PER_DELETE=500):
        daemon.write([decision(0, "first")], 1, 0, 0)
        flood("refused", Reason.NOT_SUBMITTED)
        assert drones_in(file)[0] == "first"
        flood("real", Reason.SUBMITTED)
    left = drones_in(file)
    assert "first" not in left and left[-1] == "real39-499" and len(left) > 2000


def test_batch_is_written_whole_in_few_statements(file):
    batch, statements = [decision(0, f"drone-{n}") for n in range(1000)], []
    with file.writing() as journal:
        journal.set_trace_callback(statements.append)
        decisions.append(journal, batch)
    assert drones_in(file) == [d.drone for d in batch]
    assert len(statements) < 20


def test_any_text_and_value_can_be_stored(file):
    odd = "\udcff\0'\"" + "x" * 10**6
    entry = decision(0, odd, message=odd, value={1}, job="1.0")._replace(payloads=2**70)
    Writer(REGISTRY, 0).write([entry], 0, 0, 0)
    with file.reading() as journal:
        (stored,) = decisions.of_drone(journal, odd)
    assert (stored.job, stored.evidence["message"]) == ("1.0", odd[:1000])


@pytest.mark.parametrize(
    "names, text", [((), ""), (("a",), "a"), (("a", "b:9618"), "a, b:9618")]
)
@pytest.mark.parametrize("key", LIST_KEYS)
def test_lists_of_names_are_stored_as_text(file, key, names, text):
    """Readers of format 1 split a string, and fail on a JSON list or on null."""
    Writer(REGISTRY, 0).write([decision(0, "drone", **{key: names})], 0, 0, 0)
    with file.reading() as journal:
        (stored,) = journal.execute("SELECT evidence FROM decisions").fetchone()
        (entry,) = decisions.of_drone(journal, "drone")
    assert json.loads(stored) == {key: text}
    assert entry.evidence == {key: names}


def test_reader_rolls_back_what_a_killed_daemon_has_left(file):
    Writer(REGISTRY, 0).write([decision(0, "whole")], 0, 0, 0)
    killed = f"""
import os, sqlite3
journal = sqlite3.connect({str(file.path)!r})
journal.execute("PRAGMA cache_size = 1")
journal.execute("UPDATE decisions SET drone = zeroblob(1000000)")
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", killed], check=True)
    assert os.path.exists(f"{file.path}-journal")
    assert drones_in(file) == ["whole"]


@pytest.mark.parametrize("model", [REGISTRY, Path()], ids=["registry", "folder"])
def test_root_gives_it_to_the_daemon(file, model):
    """The tests run as one user, who stands for the daemon's here"""
    model.touch()
    model.chmod(0o770)
    owner = model.stat().st_uid, model.stat().st_gid
    with (
        patch("os.geteuid", return_value=0),
        patch("os.fchown") as chown,
        file.writing(),
    ):
        assert chown.call_args.args[1:] == owner
    assert file.path.stat().st_mode & 0o777 == 0o660


def test_no_other_user_makes_it(file):
    with (
        patch("os.geteuid", return_value=os.geteuid() + 1),
        pytest.raises(Failure, match="would not belong to the daemon"),
        file.writing(),
    ):
        pass
    assert not file.path.exists()


def test_commands_that_only_read_make_no_journal(file):
    before = sorted(os.listdir())
    for command in (["why", "cobald.yaml", "1.0"], ["report", "cobald.yaml"]):
        assert "There is no journal" in cli.run(*command, code=1)
    assert "There is no pause" in cli.run("resume", "cobald.yaml")
    assert sorted(os.listdir()) == before


def test_journal_that_is_a_pipe_keeps_no_daemon_from_starting(file):
    os.mkfifo(file.path)
    assert "is not a regular file" in cli.run("check", "--offline", "cobald.yaml")


def test_without_a_registry_there_is_none(config):
    Path("cobald.yaml").write_text(yaml.safe_dump({"tardis": config}))
    told = cli.run("pause", "cobald.yaml", "submits", "--for", "1h", code=1)
    assert "has no registry" in told and "SqliteRegistry" in told


def test_format_1_opens_whole(file):
    with closing(sqlite3.connect(file.path)) as journal:
        journal.executescript(dump := FORMAT_1.read_text())
    names = {
        w for line in dump.splitlines() if line[:3] == "-- " for w in line.split()[1:]
    }
    assert names <= {*Reason.__members__, *Cause.__members__}
    with file.reading() as journal:
        entries = decisions.with_reasons(journal, Reason)
        (pause,) = orders.ending_after(journal, 0)
    assert len(entries) == dump.count('INSERT INTO "decisions"')
    assert (pause.kind, pause.note) == (OrderKind.SHUTDOWNS, "upgrade")
    (checked,) = (entry for entry in entries if entry.reason is Reason.NO_PAYLOAD)
    assert checked.evidence == {"schedds": ("w0",), "silent": ()}
    told = cli.report("why", "cobald.yaml", "1.0")
    assert (told["end"]["cause"], told["payloads"]) == ("absent", 1)
    assert "(unknown)" not in str(told["timeline"])
    Writer(REGISTRY, pause.ends).write([decision(pause.ends, "new")], pause.ends, 0, 0)
    assert len(drones_in(file)) == len(entries) + 1
