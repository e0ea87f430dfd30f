"""The examples for Prometheus and Grafana, with Debian's Prometheus"""

import json
import shutil
import subprocess
from string import Template
from urllib.error import URLError
from urllib.parse import urlencode

import pytest

from tardis_resilient.testing import installation, processes
from tardis_resilient.testing.daemon import SITE, tardis_config
from tests.support.cli import EXAMPLES, ROOT
from tests.support.daemon import Metrics, fetch, hurried, launch, until

pytestmark = pytest.mark.once


def program(name):
    if found := shutil.which(name):
        return found
    cache = installation.cache_dir() / name
    return installation.unpack("trixie", name, cache) / "bin" / name


def test_alert_rules():
    for command in (
        ["check", "config", EXAMPLES / "prometheus.yaml"],
        ["test", "rules", ROOT / "tests" / "pools" / "alerts_test.yaml"],
    ):
        assert subprocess.run([program("promtool"), *command]).returncode == 0


class Prometheus:
    """With the example's configuration, but for the port and the interval"""

    def __init__(self, folder, port, stack):
        shutil.copy(EXAMPLES / "alerts.yaml", folder)
        text = (EXAMPLES / "prometheus.yaml").read_text()
        (folder / "prometheus.yml").write_text(
            text.replace("8080", str(port)).replace("30s", "1s")
            + "global: {evaluation_interval: 1s}\n"
        )
        self._address = f"127.0.0.1:{processes.free_port()}"
        options = {
            "config.file": folder / "prometheus.yml",
            "storage.tsdb.path": folder / "series",
            "web.listen-address": self._address,
        }
        argv = [program("prometheus"), *(f"--{k}={v}" for k, v in options.items())]
        stack.callback(stack.enter_context(subprocess.Popen(argv)).kill)

    def query(self, expression):
        """The labels of each series that has a number"""
        query = urlencode({"query": expression})
        try:
            reply = json.loads(fetch(f"http://{self._address}/api/v1/query?{query}"))
        except URLError as error:
            assert getattr(error, "code", 503) == 503, expression  # it is starting
            return []
        return [s["metric"] for s in reply["data"]["result"] if s["value"][1] != "NaN"]

    def alerts(self):
        return {labels["alertname"] for labels in self.query("ALERTS")}


def test_dashboard_and_alerts_on_a_real_daemon(pool, puppets, tmp_path, stack):
    dashboard = json.loads((EXAMPLES / "grafana.json").read_text())
    config = tardis_config(puppets.jdl, pool.address)
    config["Sites"][0]["quota"] = 8
    port = Metrics(config).port
    variables = {"instance": f"127.0.0.1:{port}", "site": SITE}
    queries = [
        Template(target["expr"]).substitute(variables)
        for panel in dashboard["panels"]
        for target in panel["targets"]
    ]
    assert len(queries) >= len(dashboard["panels"]) > 0
    prometheus = Prometheus(tmp_path, port, stack)
    with hurried(tmp_path, config, 1) as cobald:
        launch(cobald, pool, 1)
        for query in queries:
            until(cobald, lambda query=query: prometheus.query(query), query)
        for variable in dashboard["templating"]["list"][1:]:
            inner = variable["query"].removeprefix("label_values(").removesuffix(")")
            series, label = inner.rsplit(", ", 1)
            values = {labels[label] for labels in prometheus.query(series)}
            assert values == {variables[variable["name"]]}
        # A collector that has just started is rightly not trusted.
        quiet = {"TardisNoTrustedCollector"}
        until(cobald, lambda: prometheus.alerts() == quiet, "no other alert")
    processes.wait_until(lambda: prometheus.alerts() == {"TardisDown"}, "the alert")
