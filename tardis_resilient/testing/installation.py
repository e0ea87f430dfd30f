"""Find HTCondor's daemons on the system, or unpack Debian's build into a cache."""

import fcntl
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

#: The Debian suite that has each major version of HTCondor.
SUITES = {"23": "trixie", "25": "forky"}
#: The environment variable that chooses the major version.
VERSION_VARIABLE = "TARDIS_RESILIENT_HTCONDOR"


class NoHTCondor(Exception):
    """Real pools cannot run here. The message says what to do about it."""


@dataclass(frozen=True)
class Installation:
    """One installed or unpacked version of HTCondor."""

    #: HTCondor's ``RELEASE_DIR``, the folder that has ``bin`` and ``sbin``.
    release_dir: Path
    #: A folder with links to the ``condor_*`` programs, which can be put on ``PATH``.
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
    """Return HTCondor of the ``major`` version, and unpack it first if necessary.

    If ``major`` is None, ``VERSION_VARIABLE`` chooses the version. If that is not set
    either, the system's HTCondor is used, or version 25 if the system has none.

    :raises NoHTCondor: if that version is not installed and cannot be fetched
    """
    major = major or os.environ.get(VERSION_VARIABLE)
    cache_dir().mkdir(parents=True, exist_ok=True)
    # Tests that run in parallel must not unpack into the same folder at once.
    with open(cache_dir() / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        release_dir = _system(major) or _unpack_htcondor(major or "25")
        return Installation(release_dir, _link_programs(release_dir))


def _version(condor_version: Path) -> str:
    return subprocess.check_output(
        [condor_version], env={**os.environ, "CONDOR_CONFIG": "ONLY_ENV"}, text=True
    ).split()[1]


def _system(major: str | None) -> Path | None:
    """Return the ``RELEASE_DIR`` of the system's HTCondor.

    Return None if the system lacks one of the daemons, or has another major version.
    """
    path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
    if not (master := shutil.which("condor_master", path=path)):
        return None
    release_dir = Path(master).resolve().parent.parent
    daemons = ("collector", "negotiator", "schedd", "startd")
    if not all((release_dir / "sbin" / f"condor_{name}").exists() for name in daemons):
        return None
    found = _version(release_dir / "bin" / "condor_version").split(".")[0]
    return release_dir if major in (None, found) else None


def _unpack_htcondor(major: str) -> Path:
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
    """Unpack a Debian package into ``prefix``, and return its ``usr`` folder.

    A package that is already there is not fetched again.

    :raises OSError: if a tool is missing, or the package cannot be fetched
    """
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
    """Return a folder with links to the ``condor_*`` programs and to nothing else.

    The other programs in an unpacked ``bin`` may need another libc. They must not get
    onto ``PATH``, where they would hide the system's programs.
    """
    links = cache_dir() / "programs" / str(release_dir).strip("/").replace("/", "-")
    links.mkdir(parents=True, exist_ok=True)
    for folder in ("bin", "sbin"):
        for program in (release_dir / folder).glob("condor_*"):
            if not (links / program.name).is_symlink():
                (links / program.name).symlink_to(program)
    return links
