"""JDLs, options and site policies give the job that the stock adapter gets"""

import re
from contextlib import nullcontext
from importlib.metadata import version

import pytest

from tardis_resilient.testing import installation
from tardis_resilient.testing.daemon import OURS, STOCK, attributes
from tests.support import jobs
from tests.support.migration import documented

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
    "block": f"{BASE}sum @=end\n  1 +\n  2\n@end\n+Sum = $$(sum)\n",
    "requirements in a block": f"{BASE}requirements @=x\nfalse &&\ntrue\n@x\n",
    "backslashes": f'{BASE}+Path = "c:\\dir \\"x\\""\n',
    "conditions": f"{BASE}if version >= 9.0\n+New = 1\nelse\n+Old = 1\nendif\n",
    "macro that grows": f"a = 1\na = $$(a) + 1\n{BASE}+A = $$(a)\n+B = $$INT(a)\n",
    "quoted arguments": f'{BASE}arguments = "${{Arguments}} \'a b\' ""c"""\n',
    "slot's attribute": f'{BASE}rank = TARGET.TardisSite =?= "TardisSite"\n',
    "policies": f"{BASE}periodic_remove = JobStatus == 5\nmax_retries = 2\n",
    "not transferred": f"{BASE}executable = /far/away\ntransfer_executable = False\n",
    "input": f"{BASE}should_transfer_files = yes\ntransfer_input_files = drone.jdl\n",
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
    *("LastRejMatchNegotiator", "TardisDroneUuid", "TardisSite", "TardisMachineType"),
}


POLICIES = {
    "transform": lambda: jobs.transform(
        "EVALSET RequestMemory 2 * RequestMemory", 'SET Hall "2"', "DELETE Rank"
    ),
    "submit requirement": lambda: jobs.submit_requirement("RequestCpus < 2", "too big"),
    "attributes of the configuration": lambda: {
        **{"SUBMIT_ATTRS": "Hall", "Hall": 2, "APPEND_REQUIREMENTS": "Hall == 2"},
    },
    "router": lambda: jobs.router(installation.find()),
}
UUID = "kit-2.b-0a1b2c"

pytestmark = [
    on_both_backends,
    pytest.mark.by_version,
    pytest.mark.filterwarnings("ignore:Condor JDL"),
]


class Submits:
    """Lets either adapter submit to the same pool"""

    def __init__(self, pool, tardis, puppets, with_tools):
        self.pool, self.tardis = pool, tardis
        self._jdl, self._with_tools = puppets.jdl, with_tools
        tardis.site["MachineMetaData"]["small"]["Memory"] = 1.3
        tardis.site["bulk_delay"] = 0.05
        self._ignored = set(VOLATILE)
        if tardis.site["backend"] == "bindings":  # they have a version and a mark
            self._ignored |= {"CondorVersion", "CondorPlatform", "SubmitVersion"}
            self._ignored |= {"JobSubmitMethod"}
            if version("htcondor") != pool.htcondor.version:
                self._ignored |= {"Requirements", "TransferInputSizeMB"}

    def ads(self, adapter, text=BASE, uuids=(UUID,), where="true"):
        """The job ads that it makes, without what differs between any two submits"""
        self._jdl.write_bytes(text.encode())
        tardis, pool = self.tardis, self.pool
        with self._with_tools(pool) if adapter == STOCK else nullcontext():
            agent = tardis.use_adapters(adapter).agent
            replies = tardis.gather(agent.deploy_resource(attributes(u)) for u in uuids)
        assert not [reply for reply in replies if isinstance(reply, Exception)], text
        found = tardis.until(lambda: pool.jobs(where=where), "the jobs")
        tardis.kill()
        pool.run("condor_rm", "-all")
        tardis.until(lambda: not pool.jobs(), "an empty queue")
        tagged = {ad.get("TardisDroneUuid") for ad in found}
        assert tagged == ({*uuids} if adapter == OURS else {None})
        return sorted(map(self._lasting, found), key=lambda ad: ad.get("Args", ""))

    def _lasting(self, ad):
        cluster = rf"^{ad['ClusterId']}\b"
        return {
            key: re.sub(cluster, "N", str(value)) if key in ("Id", "Out") else value
            for key, value in ad.items()
            if key not in self._ignored
        }

    def differences(self, *text, **how):
        """By attribute, the values of stock and ours where they differ"""
        pairs = zip(
            self.ads(STOCK, *text, **how), self.ads(OURS, *text, **how), strict=True
        )
        return {
            key: (stock.get(key), ours.get(key))
            for stock, ours in pairs
            for key in stock.keys() | ours.keys()
            if stock.get(key) != ours.get(key)
        }


@pytest.fixture
def submits(new_pool, use, new_tardis, puppets, with_tools):
    def submits(settings=None):
        pool = use(new_pool("collector schedd", settings))
        return Submits(pool, new_tardis(), puppets, with_tools)

    return submits


def test_jdls(submits):
    site = submits()
    for name, text in ACCEPTED.items():
        assert site.differences(text) == {}, name
    plain = site.ads(STOCK)
    for name, text in MENDED.items():
        assert site.ads(OURS, text) == plain, name


def test_jdls_that_give_another_job(submits):
    site = submits()
    bulk = site.differences(uuids=["a-1", "b-2"])
    assert bulk.keys() - {"TotalSubmitProcs"} == {"ProcId"}
    assert documented("The ids of a bulk of jobs")
    stock, ours = site.differences(f"{BASE}rank = TardisSite\n")["Rank"]
    assert ours == stock.replace("TardisSite", "TARGET.TardisSite") != stock
    assert documented("`TardisDroneUuid` or `TardisSite` in `requirements`")


def test_options(submits, backend):
    site = submits()
    site.tardis.until(
        lambda: site.pool.run("condor_status", "-schedd").stdout, "its ad"
    )
    (name,) = site.pool.run("condor_status", "-schedd", "-af", "Name").stdout.split()
    pool = site.pool.address
    spread = [{"name": name}, {"n": f"'{name}'", "pool": pool}, {"pool": pool}]
    if backend == "tools":
        spread += [{"append": "'+A = 1'", "a": "+B=2"}, {"batch-name": "drones"}]
        spread += [{"disable": None, "unused": None, "debug": None, "verbose": None}]
    for options in spread:
        site.tardis.submit_options(**options)
        assert site.differences() == {}, options


@pytest.mark.parametrize("policy", POLICIES)
def test_site_policies(submits, policy):
    site = submits(POLICIES[policy]())
    if policy == "router":  # the copy is the job that runs
        found = site.differences(where="RoutedFromJobId =!= undefined")
        assert found.keys() - {"Managed", "ManagedManager"} == {"RoutedFromJobId"}
    else:
        assert site.differences() == {}
