"""``check`` passes no file that the daemon refuses, and constructs nothing"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tardis_resilient.cli.main import app
from tardis_resilient.failures import Failure
from tardis_resilient.host import registry
from tardis_resilient.testing import processes
from tests.support.daemon import HURRY

FACTORY = "  - __type__: tardis_resilient.create_composite_pool\n"
CONTROLLER = "  - !LinearController {rate: 1}\n"
LIMITS = "  - !Standardiser {minimum: 1}\n"
STOCK = "tardis.resources.poolfactory.create"
#: TARDIS's fake adapters need no pool
GOOD = f"""\
pipeline:
{CONTROLLER}{LIMITS}{FACTORY}\
logging:
  version: 1
  formatters: {{plain: {{format: "%(message)s"}}}}
  handlers: {{out: {{class: logging.StreamHandler, formatter: plain}}}}
  root: {{level: INFO, handlers: [out]}}
tardis:
  Plugins:
    SqliteRegistry: {{db_file: drones.db}}
  BatchSystem:
    adapter: FakeBatchSystem
    allocation: 1.0
    utilisation: 1.0
    machine_status: Available
  Sites: [{{name: Fake, adapter: FakeSite, quota: 9}}]
  Fake:
    api_response_delay: !TardisRandomGauss {{mu: 0.1, sigma: 0.01}}
    resource_boot_time: !TardisRandomGauss {{mu: 0.1, sigma: 0.01}}
    MachineTypes: [small]
    MachineMetaData: {{small: {{Cores: 1}}}}
"""
TO_A_FILE = "logging.handlers.TimedRotatingFileHandler, filename"
#: what to replace in ``GOOD`` by what, and what ``check`` has to say then
MISTAKES = [
    ("rate: 1", "rat: 1", "unexpected keyword argument 'rat'; it takes high_"),
    ("rate: 1", "rate: 0", "COBalD requires rate > 0"),
    ("rate: 1", "low_utilisation: 0.9", "requires low_utilisation <= high_allocation"),
    ("rate: 1", "interval: 5s", "interval: expected a number, got '5s'"),
    ("rate: 1", "interval: -1", "interval: cannot be negative"),
    ("minimum: 1", "minimum: 9, maximum: 1", "minimum must be smaller than maximum"),
    ("!LinearController {", "{__type__: cobald.Linear, ", "no such object"),
    ("!LinearController {", "{__type__: cobalt.Linear, ", "No module named 'cobalt'"),
    (FACTORY, "", "needs a pool after it"),
    (FACTORY, "  - tardis_resilient.create_composite_pool\n", "neither a !Tag nor"),
    (FACTORY, f"{FACTORY}    config: x\n", "it takes configuration"),
    (FACTORY, f"  - __type__: {STOCK}\n", "no such object"),
    (LIMITS + FACTORY, FACTORY + LIMITS, "needs a pool after it"),
    (LIMITS, "  - !ResilientPoolFactory\n", "has to be the last element"),
    (CONTROLLER + LIMITS, LIMITS + CONTROLLER, "needs a pool or a decorator"),
    (f"pipeline:\n{CONTROLLER}{LIMITS}{FACTORY}", "", "missing section 'pipeline'"),
    (CONTROLLER + LIMITS + FACTORY, "", "pipeline: expected a list"),
    ("logging:", "loging:", "unknown config sections loging"),
    ("tardis:", "tardis_resilient: {a: 1}\ntardis:", "takes no settings"),
    ("  version: 1\n", "", "doesn't specify a version"),
    ("level: INFO", "level: info", "Unknown level: 'info'"),
    ("handlers: [out]", "handlers: [err]", "Unable to add handler 'err'"),
    ("formatter: plain", "formatter: fancy", "Unable to set formatter 'fancy'"),
    ("%(message)s", "{message}", "Invalid format"),
    ("StreamHandler", "Streamhandler", "Cannot resolve 'logging.Streamhandler'"),
    ("StreamHandler", "StreamHandler, filename: x", "keyword argument 'filename'"),
    ("logging.StreamHandler", f"{TO_A_FILE}: logs/x", "in a folder that exists"),
    ("logging.StreamHandler", f"{TO_A_FILE}: x, when: daily", "Invalid rollover"),
    ("SqliteRegistry", "SQLiteRegistry", "did you mean SqliteRegistry?"),
    ("db_file", "dbfile", "db_file: is missing (there is 'dbfile')"),
    ("drones.db", "state/drones.db", "in a folder that exists"),
    ("drones.db", "cobald.yaml", "not a database"),
    ("Plugins:", "Plugins:\n    PrometheusMonitoring: {port: 1}", "addr: is missing"),
    ("tardis:", "tardis:\n  Services: {rest: !TardisRestApi {key: a}}", "t 'key'"),
    ("mu: 0.1", "mean: 0.1", "it takes mu, seed, sigma"),
    ("!TardisRandomGauss", "!RandomGauss", "write !TardisRandomGauss"),
    ("FakeSite", "Fakesite", "cannot load the adapter 'Fakesite'"),
    ("[small]", "[small, large]", "Fake.MachineMetaData.large: is missing"),
    ("Cores: 1", "Cores: '1'", "a number without quotes"),
    ("  Fake:\n", "  Fake:\n    grace: {start: soon}\n", "Fake.grace.start: expected"),
    ("  Fake:\n", "  Fake:\n    user_data: cloud.ini\n", "no file cloud.ini"),
]  # fmt: skip
VARIANTS = [
    (FACTORY, "  - !ResilientPoolFactory\n"),
    (FACTORY, f"  - __type__: {STOCK}_composite_pool\n"),
    ("{rate: 1}", "[0.5, 0.9]"),
    ("!LinearController {", "{__type__: cobald.controller.linear.LinearController, "),
    (LIMITS, f"{LIMITS}  - !Logger {{name: demand}}\n  - !Buffer\n  - !Limiter\n"),
    (LIMITS, "  - {__type__: own.Decorator, mark: made}\n"),
    ("logging.StreamHandler", f"{TO_A_FILE}: made, when: midnight"),
    ("StreamHandler", "StreamHandler, stream: ext://sys.stderr"),
    ('format: "%(message)s"', "(): cobald.monitor.format_json.JsonFormatter"),
]
OWN_MODULE = """
from cobald.interfaces import PoolDecorator
print("imported")
class Decorator(PoolDecorator):
    def __init__(self, target, mark):
        super().__init__(target)
        open(mark, "w").close()
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own.py").write_text(OWN_MODULE)

    def write(old, new):
        assert old in GOOD
        Path("cobald.yaml").write_text(GOOD.replace(old, new, 1))

    return write


def errors(file="cobald.yaml"):
    arguments = ["check", "--offline", "--json", file]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    findings = json.loads(result.stdout)["findings"]
    return [finding["message"] for finding in findings if finding["level"] == "error"]


@pytest.mark.parametrize(("old", "new", "message"), MISTAKES, ids=lambda t: t[:20])
def test_mistake_is_one_error(write, old, new, message):
    write(old, new)
    (error,) = errors()
    assert message in error


@pytest.mark.parametrize(("old", "new"), VARIANTS, ids=lambda text: text[:20])
def test_variant_passes_and_nothing_is_made(write, old, new):
    write(old, new)
    assert errors() == []
    assert set(os.listdir()) - {"__pycache__"} == {"cobald.yaml", "own.py"}


def test_name_that_cobald_does_not_read(write):
    Path("cobald.conf").write_text(GOOD)
    assert ".yaml or .yml" in errors("cobald.conf")[0]


@pytest.mark.slow
@pytest.mark.matrix
@pytest.mark.parametrize(
    ("old", "new", "is_mistake"),
    [*((old, new, True) for old, new, _ in MISTAKES), *((*v, False) for v in VARIANTS)],
    ids=lambda value: str(value)[:20],
)
def test_real_daemon_agrees(write, old, new, is_mistake):
    write(old, new)
    # The pool factories make their first drone after a second, and not after 30.
    main = f"{HURRY}\nimport runpy\nrunpy.run_module('cobald.daemon')"
    daemon = subprocess.Popen([sys.executable, "-c", main, "cobald.yaml"])

    def has_a_drone():
        with suppress(Failure):
            return registry.read(Path("drones.db"), traceless=True)

    try:
        processes.wait_until(
            lambda: daemon.poll() is not None or (not is_mistake and has_a_drone()),
            "its end or its first drone",
        )
        assert bool(daemon.poll()) == is_mistake
    finally:
        daemon.kill()
        daemon.wait()
