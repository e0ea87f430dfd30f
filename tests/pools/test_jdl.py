"""JDLs as people write them make the job that the stock adapter makes"""

import re
from importlib.metadata import version

import pytest

from tardis_resilient.testing.daemon import OURS, STOCK, attributes

from . import on_both_backends

BASE = """\
executable = /bin/sleep
arguments = ${Arguments}
environment = ${Environment}
request_cpus = ${Cores}
request_memory = ${Memory}
request_disk = ${Disk}
requirements = false
"""
#: the stock adapter takes these
ACCEPTED = {
    "plain": BASE,
    "queue": f"{BASE}queue\n",
    "queue 1 and a comment": f"{BASE}queue 1\n# the end\n\n",
    "CRLF": f"{BASE}queue\n".replace("\n", "\r\n"),
    "no final newline": BASE.rstrip(),
    "non-ASCII": f'# Größe\n{BASE}+Place = "Zürich, 東京"\n',
    "continued lines": f'{BASE}+Sum = 1 + \\\n  2 + \\\n  3\n+Queue = "x"\n',
    "attributes": f'{BASE}+WantX = true\nMY.Group = "a b"\n',
    "accounting": f"{BASE}Accounting_Group = g\n",
    "accounting user": f"{BASE}accounting_group = g\naccounting_group_user = u\n",
    "more variables": BASE.replace("${Environment}", "${Environment};A=1;B=x y"),
    "macros": f"{BASE}output = $$(cluster).$$(Process).out\n+Id = $$(Cluster)\n",
    "braces left out": BASE.replace("${Cores}", "$Cores"),
    "queue as a value": f"{BASE}queue_name = x\nbatch_name = queue 1\n",
}
#: It fails on these, or submits twice. They mean the same as ``BASE``.
MENDED = {
    "Queue": f"{BASE}Queue\n",
    "indented": f"{BASE}  queue 1\n",
    "comment on its line": f"{BASE}QUEUE 1 # one\n",
    "byte-order mark": f"\ufeff{BASE}",
}
#: what differs between any two submits
VOLATILE = {
    *("ClusterId", "GlobalJobId", "QDate", "EnteredCurrentStatus", "ServerTime"),
    *("AutoClusterId", "AutoClusterAttrs", "LastRejMatchReason", "LastRejMatchTime"),
    *("TardisDroneUuid", "TardisSite"),
}


@on_both_backends
@pytest.mark.filterwarnings("ignore:Condor JDL templates")
def test_job_ads_equal_those_of_stock(
    new_pool, use, new_tardis, puppets, backend, monkeypatch
):
    pool = use(new_pool("collector schedd"))
    tardis = new_tardis()
    tardis.site["MachineMetaData"]["small"]["Memory"] = 1.3
    tardis.site["bulk_delay"] = 0.01

    def ad(adapter, text, uuid):
        puppets.jdl.write_bytes(text.encode())
        tardis.config["Sites"][0]["adapter"] = adapter
        with monkeypatch.context() as patch:
            if adapter == STOCK:
                patch.setenv("PATH", pool.environment["PATH"])
            tardis.restart()
            reply = tardis.call(tardis.agent.deploy_resource(attributes(uuid)))
        (job,) = pool.jobs()
        pool.run("condor_rm", reply.remote_resource_uuid)
        tardis.until(lambda: not pool.jobs(), "an empty queue")
        assert job.get("TardisDroneUuid") == (uuid if adapter == OURS else None)
        cluster = rf"^{job['ClusterId']}\b"
        # The bindings have a version and a mark of their own.
        own = {"CondorVersion", "CondorPlatform", "SubmitVersion", "JobSubmitMethod"}
        if version("htcondor") != pool.htcondor.version:
            own |= {"Requirements", "TransferInputSizeMB"}
        return {
            key: re.sub(cluster, "N", str(value)) if key in ("Id", "Out") else value
            for key, value in job.items()
            if key not in (VOLATILE | own if backend == "bindings" else VOLATILE)
        }

    uuid = "kit-2.b-0a1b2c"
    for name, text in ACCEPTED.items():
        assert ad(OURS, text, uuid) == ad(STOCK, text, uuid), name
    plain = ad(STOCK, BASE, uuid)
    for name, text in MENDED.items():
        assert ad(OURS, text, uuid) == plain, name
