import logging
from unittest.mock import patch

import pytest

from tardis_resilient import condor
from tardis_resilient.testing import daemon
from tardis_resilient.testing.drones import SLEEPER
from tests.support.model import ModelCollector, ModelCollectors, ModelSchedd


@pytest.fixture
def config(tmp_path, caplog, monkeypatch):
    """With all windows at their defaults"""
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "cobald.runtime.tardis.resilient")
    (jdl := tmp_path / "drone.jdl").write_text(SLEEPER)
    return daemon.tardis_config(jdl, "model", heartbeat=60)


@pytest.fixture
def schedd():
    schedd = ModelSchedd()
    with patch.object(condor, "connect_schedd", lambda *_: schedd):
        yield schedd


@pytest.fixture
def collectors():
    """One collector that has run for a day, at the virtual clock's start"""
    collector = ModelCollector()
    collector.started = -86400
    collectors = ModelCollectors(collector)
    with patch.object(condor, "connect_collectors", lambda _: collectors):
        yield collectors


@pytest.fixture
def collector(collectors):
    return collectors.members["cm0"]
