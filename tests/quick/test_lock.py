"""One daemon per registry"""

import os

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
