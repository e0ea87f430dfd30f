"""Find HTCondor's daemons: the system's, else Debian's build unpacked into a cache"""

import fcntl
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

#: the Debian suite that carries each major version
SUITES = {"23": "trixie", "25": "forky"}
#: environment variable that picks a major version
VERSION_VARIABLE = "TARDIS_RESILIENT_HTCONDOR"


class NoHTCondor(Exception):
    """Real pools cannot run here; the message says what to install"""


@dataclass(frozen=True)
class Installation:
    release_dir: Path
    #: a folder of links to the ``condor_*`` programs, fit for ``PATH``
    programs: Path

    @property
    def libexec(self) -> Path:
        usual = self.release_dir / "libexec" / "condor"
        return usual if usual.is_dir() else self.release_dir / "libexec"

    @property
    def version(self) -> str:
        return _version(self.programs / "condor_version")


def cache_dir() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base) / "tardis-resilient"


def find(major: str | None = None) -> Installation:
    """HTCondor of the ``major`` version; by default the system's, else 25"""
    major = major or os.environ.get(VERSION_VARIABLE)
    cache_dir().mkdir(parents=True, exist_ok=True)
    with open(cache_dir() / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        release_dir = _system(major) or _unpack(major or "25")
        return Installation(release_dir, _link_programs(release_dir))


def _version(condor_version: Path) -> str:
    return subprocess.check_output(
        [condor_version], env={**os.environ, "CONDOR_CONFIG": "ONLY_ENV"}, text=True
    ).split()[1]


def _system(major: str | None) -> Path | None:
    path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
    if not (master := shutil.which("condor_master", path=path)):
        return None
    release_dir = Path(master).resolve().parent.parent
    daemons = ("collector", "negotiator", "schedd", "startd")
    if not all((release_dir / "sbin" / f"condor_{name}").exists() for name in daemons):
        return None
    found = _version(release_dir / "bin" / "condor_version").split(".")[0]
    return release_dir if major in (None, found) else None


def _unpack(major: str) -> Path:
    if major not in SUITES:
        raise NoHTCondor(
            f"HTCondor {major} is not installed, and only"
            f" {' and '.join(SUITES)} can be fetched from Debian"
        )
    try:
        return unpack(SUITES[major], "condor", cache_dir() / f"htcondor-{major}")
    except OSError as error:
        raise NoHTCondor(
            f"Found no HTCondor {major}, and cannot fetch it: {error}\nInstall HTCondor"
            " with its daemons (https://htcondor.org/downloads), or use a Debian"
            " system with apt-get, dpkg and patchelf ('pip install patchelf')."
        ) from None


def unpack(suite: str, package: str, prefix: Path) -> Path:
    """The ``usr`` folder of a Debian package, which is fetched the first time"""
    if not (prefix / ".complete").exists():
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        for tool in ("apt-get", "dpkg", "patchelf"):
            if not shutil.which(tool, path=path):
                raise OSError(f"there is no {tool}")
        print(f"Unpacking Debian's {package} into {prefix}", file=sys.stderr)
        shutil.rmtree(prefix, ignore_errors=True)
        result = subprocess.run(
            ["bash", Path(__file__).with_name("unpack-debian"), suite, package, prefix],
            env={**os.environ, "PATH": path},
            capture_output=True,
            text=True,
        )
        if result.returncode:
            raise OSError(result.stderr.strip())
    return prefix / "usr"


def _link_programs(release_dir: Path) -> Path:
    """Link ``condor_*`` alone: the programs beside them may need another libc"""
    links = cache_dir() / "programs" / str(release_dir).strip("/").replace("/", "-")
    links.mkdir(parents=True, exist_ok=True)
    for folder in ("bin", "sbin"):
        for program in (release_dir / folder).glob("condor_*"):
            if not (links / program.name).is_symlink():
                (links / program.name).symlink_to(program)
    return links
