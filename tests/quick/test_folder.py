"""An order reaches the daemon's journal, or the command fails and names ``-C``"""

import json
import os
import time
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from tardis_resilient.cli import our_daemon
from tardis_resilient.cli.main import app
from tardis_resilient.host import document, lock
from tardis_resilient.journal.state import Daemon, State
from tardis_resilient.journal.writer import Writer
from tests.support import cli

ORDERS = ["pause submits --for 1h", "resume", "drain --site Site --yes"]


@pytest.fixture
def file(config, tmp_path):
    """It lies in ``etc``, and the commands start in ``home``"""
    config["Plugins"] = {"SqliteRegistry": {"db_file": "drones.db"}}
    for name in ("etc", "var", "home"):
        (tmp_path / name).mkdir()
    (file := tmp_path / "etc" / "cobald.yaml").write_text(
        yaml.safe_dump(cli.document(config))
    )
    os.chdir("home")
    return file


def ask(file, order, *more):
    command, *arguments = order.split()
    argv, here = [command, str(file), *arguments, *map(str, more), "--json"], Path.cwd()
    result = CliRunner().invoke(app, argv, catch_exceptions=False)
    os.chdir(here)
    return json.loads(result.stdout)


def journals(file):
    return sorted(path.parent.name for path in file.parents[1].glob("*/*.journal.*"))


def has_run_in(folder, file):
    """Leave what a daemon leaves that has loaded this file"""
    (registry := folder / "drones.db").touch()
    files = document.load(file, print).digests
    state = State(Daemon(os.getpid(), "host", "9.9", files), {}, None)
    Writer(registry, time.time()).write([], time.time(), 0, 0, present=state)
    return registry


@pytest.mark.parametrize("order", ORDERS)
def test_order_from_a_strange_folder_fails(file, order):
    report = ask(file, order)
    assert not report["ok"] and "-C" in report["findings"][0]["remedy"]
    assert journals(file) == []


@pytest.mark.parametrize("folder", ["etc", "var"])
def test_pause_before_the_first_start(file, folder):
    """In the file's own folder, or in the one that ``-C`` names"""
    os.chdir(file.parent)
    more = ["-C", "../var"] if folder == "var" else []
    report = ask("cobald.yaml", ORDERS[0], *more)
    assert (report["ok"], report["taken"]) == (True, False)
    assert "No daemon runs" in report["findings"][0]["message"]
    assert journals(file) == [folder]


def test_daemon_that_works_beside_its_file_is_found(file):
    has_run_in(file.parent, file)
    assert ask(file, ORDERS[0])["pauses"]
    assert journals(file) == ["etc"]
    assert not ask(file, "resume", "-C", "../var")["ok"]
    assert (
        "-C nowhere: No such"
        in ask(file, "resume", "-C", "nowhere")["findings"][0]["message"]
    )
    assert ask("cobald.yaml", "resume", "-C", "../etc")["lifted"]


def test_order_does_not_go_to_the_daemon_of_another_file(file):
    (other := Path("cobald.yaml")).write_text(file.read_text())
    has_run_in(Path(), other)
    assert not ask(file, ORDERS[0])["ok"]
    has_run_in(file.parent, file)
    assert ask(file, ORDERS[0])["pauses"]
    assert ask(other, "resume")["lifted"] == []


def test_daemon_that_does_not_confirm_is_not_awaited_for_ever(file, monkeypatch):
    monkeypatch.setattr(our_daemon, "_HAND_OVER_TIMEOUT", 0.3)
    lock.hold(has_run_in(file.parent, file))
    report = ask(file, ORDERS[0])
    assert (report["ok"], report["taken"]) == (True, False)
    assert "has not confirmed the order" in report["findings"][0]["message"]


def test_copy_of_the_file_is_read_in_the_daemon_s_directory(file):
    (other := Path("cobald.yaml")).write_text(file.read_text())
    has_run_in(Path(), other)
    assert ask(file, "report")["ok"]


def test_report_has_no_record_since_the_daemon_has_died(file):
    registry = has_run_in(file.parent, file)
    Writer(registry, time.time() - 300).write([], time.time() - 100, 0, 0)
    assert ask(file, "report", "--since", "1m")["recorded_seconds"] == 0


def test_command_is_not_taken_for_a_daemon(file):
    (folder := file.parent.with_name("cobald")).mkdir()
    assert "The daemon is not running" in cli.run("resume", file, "-C", folder)
