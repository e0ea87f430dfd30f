"""What the docs name exists"""

import re

import pytest
from aioprometheus import REGISTRY

from tardis_resilient import __version__
from tardis_resilient.core.job import phases as job_phases
from tardis_resilient.core.startd import phases as startd_phases
from tardis_resilient.telemetry import metrics
from tests.support.cli import ROOT


def text_of(pattern):
    return "".join(path.read_text() for path in ROOT.glob(pattern))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_version_is_the_changelogs_latest():
    assert re.search(r"## (.*)", text_of("CHANGELOG.md"))[1] == __version__


@pytest.mark.parametrize("pages", ["*.md", "docs/*.md"])
def test_links(pages):
    for page in ROOT.glob(pages):
        for link, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text()):
            target = page.parent / link if link else page
            assert target.exists(), f"{page.name}: {link}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {anchor}"


def test_faults_name_real_tests():
    named = set(re.findall(r"`(test_\w+)`", text_of("docs/faults.md")))
    assert named
    assert named <= set(re.findall(r"def (test_\w+)", text_of("tests/pools/*.py")))


def test_runbook_has_every_metric_and_alert():
    runbook = text_of("docs/runbook.md")
    names = [collector.name for collector in REGISTRY.get_all()]
    ours = [n.removeprefix(metrics._PREFIX) for n in names if metrics._PREFIX in n]
    alerts = re.findall(r"alert: (\w+)", text_of("examples/alerts.yaml"))
    assert ours and alerts
    assert [name for name in ours + alerts if f"`{name}`" not in runbook] == []


def test_diagram_has_the_transitions_of_the_code():
    diagram = re.search(r"```mermaid(.*?)```", text_of("docs/verdicts.md"), re.DOTALL)
    assert set(re.findall(r"(\w+) -->\|.*\| (\w+)", diagram[1])) == {
        (f"{half}_{before.name.lower()}", f"{half}_{after.name.lower()}")
        for half, module in (("job", job_phases), ("startd", startd_phases))
        for (before, _), after in module.TRANSITIONS.items()
        if after not in (before, None)
    }
