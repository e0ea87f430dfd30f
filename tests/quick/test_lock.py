"""One daemon per registry"""

import fcntl
import os
import time

import pytest

from tardis_resilient.host import lock
from tardis_resilient.settings import SettingsError


def test_second_holder_is_told_the_first(tmp_path, monkeypatch):
    (tmp_path / "drones.db.lock").write_text("left by a crash " * 100)
    lock.hold(tmp_path / "drones.db")
    lock.hold(tmp_path / "drones.db")
    monkeypatch.setattr(lock, "_held", set())  # as in another process
    with pytest.raises(SettingsError, match=f"process {os.getpid()} on ") as refusal:
        lock.hold(tmp_path / "drones.db")
    assert "crash" not in str(refusal.value).replace(str(tmp_path), "")


def test_lock_file_that_is_a_link_is_not_written_through(tmp_path, caplog):
    (other := tmp_path / "other").write_text("kept")
    (tmp_path / "drones.db.lock").symlink_to(other)
    lock.hold(tmp_path / "drones.db")
    assert other.read_text() == "kept"
    assert "Nothing keeps a second daemon off this registry" in caplog.text


def test_look_at_the_lock_keeps_no_daemon_from_starting(tmp_path, monkeypatch):
    with open(tmp_path / "drones.db.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        monkeypatch.setattr(time, "sleep", lambda _: file.close())
        lock.hold(tmp_path / "drones.db")
    assert lock.is_held(tmp_path / "drones.db")
