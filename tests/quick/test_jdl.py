import os

import pytest

from tardis_resilient.condor import jdl
from tardis_resilient.settings import MachineType, SettingsError


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        if content is not None:
            data = content if isinstance(content, bytes) else content.encode()
            (tmp_path / "x.jdl").write_bytes(data)
        machine_type = MachineType("m", tmp_path / "x.jdl", {"Cores": 2}, options)
        return jdl.read(machine_type).text.strip()

    return read


@pytest.mark.parametrize(
    "end", ["", "queue", "Queue\n", "\t QUEUE  1 \n\n# x\n", "queue \\\n1", "queue # x"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_plain_queue_is_dropped(read, end, newline):
    assert read(f"\ufeffa = ü\n{end}".replace("\n", newline)) == "a = ü"


@pytest.mark.parametrize(
    "text",
    ["queue_x = 1", "a = b \\\nqueue 5", "a @=end\nqueue 5\n@end", "a=\n# queue 2"],
)
def test_what_only_looks_like_queue_stays(read, text):
    assert read(text) == text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a = 1\nqueue 2", ":2: 'queue 2' does not make one job per drone"),
        ("a = 1\nqueue x in (1)", ":2: 'queue x in (1)' does not"),
        ("a = 1\nqueue\nqueue", ":3: only comments can follow"),
        ("a = 1\nb = ${cores}", ":2: unknown placeholder ${cores}; there are ${Arg"),
        ("a = $(Cluster)", ":1: unknown placeholder $(Cluster)"),
        ("max_materialize = 1", ":1: max_materialize would hide drones"),
        ("a = 1\nb = x\0", ":2: holds a NUL character"),
        ("# nothing\n", ":1: the JDL is empty"),
        ("a = 1\nb = ü".encode("latin-1"), ":2: not UTF-8"),
        ("a = 1".encode("utf-16"), ":1: not UTF-8"),
        pytest.param("#" * 2**20 + "\n", ": is larger than 1 MiB", id="huge"),
    ],
)
def test_mistakes_name_file_and_line(read, content, message):
    with pytest.raises(SettingsError) as caught:
        read(content)
    assert f"x.jdl{message}" in str(caught.value)


@pytest.mark.parametrize(
    "marked",
    [
        "requirements = (^TardisDroneUuid =?= undefined)",
        'Rank = ^tardissite == "TardisSite" && \\\n# TardisSite\n  ^TardisSite =!= 1',
        "MY.Requirements @=x\nisUndefined(^TardisDroneUuid)\n@x\nb = TardisSite",
        "a = ^TardisSite\n+B = $$(a)\n+C = TardisSite\n+remote_Requirements = my.b",
        "a = ^TardisSite\na = $$(a) || true\nrequest_memory = $$(a)",
        "requirements = MY.TardisSite == TARGET.TardisSite && TardisSiteId > 0",
        "TardisSite = 1\nrank = $$(TardisSite) + $$$$(TardisSite)",
        '+TardisSite = "x"\nrequirements = TardisSite == Site && ^TardisDroneUuid',
        'periodic_remove = TardisSite == "x"\n+Mine = TardisDroneUuid',
    ],
)
def test_names_of_our_tags_stay_the_slots_in_a_match(read, marked):
    assert read(marked.replace("^", "")) == marked.replace("^", "TARGET.")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("queue 2", "does not submit one job per drone"),
        ("max_idle = 2", "does not submit one job per drone"),
        ("rank = TardisSite", "write 'rank = TARGET.TardisSite'"),
    ],
)
def test_appended_lines_are_checked_too(read, line, message):
    assert read("a = 1", append="+Mine = TardisSite") == "a = 1"
    with pytest.raises(SettingsError, match=f"SubmitOptions.app .*{message}"):
        read("a = 1", app=line)


def test_pipe_is_refused_without_a_wait(read, tmp_path):
    os.mkfifo(tmp_path / "x.jdl")
    with pytest.raises(SettingsError, match="not a regular file"):
        read(None)


@pytest.mark.parametrize(
    ("line", "options", "grid"),
    [
        (" Universe=GRID", {}, True),
        ("universe = $$(kind)\ngrid_resource = condor a b", {}, True),
        ("", {"append": "universe = grid"}, True),
        ("# universe = grid\nuniverse = vanilla", {}, False),
    ],
)
def test_grid_universe_is_noticed(line, options, grid):
    machine_type = MachineType("m", "x.jdl", {}, options)
    assert jdl.parse(f"a = b\n{line}", machine_type).is_grid is grid


@pytest.mark.parametrize(
    ("text", "requests"),
    [
        (
            "request_cpus=${Cores}\nRequestMemory = ${Memory}\nrequest_disk=${Disk}",
            (2, 1536, 1048576),
        ),
        (
            "request_memory = 1\nREQUEST_MEMORY = 1.5 GB\nrequest_disk = 3m",
            (None, 1536, 3072),
        ),
        ("request_memory = 2 * RequestCpus\n# request_cpus = 8", (None, None, None)),
    ],
)
def test_requests(tmp_path, text, requests):
    size = {"Cores": 2, "Memory": 1.5, "Disk": 1}
    assert jdl.parse(text, MachineType("m", tmp_path, size)).requests() == requests
