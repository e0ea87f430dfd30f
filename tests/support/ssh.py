"""An SSH server on loopback, whose links can be cut or frozen at a chosen moment"""

import asyncio
import threading
from contextlib import contextmanager, suppress

import asyncssh

from tardis_resilient.testing import processes

from .loop import LoopThread

#: TARDIS opens sessions until one is refused
_MAX_SESSIONS = 10


class _Link(asyncssh.SSHServer):
    def __init__(self, server):
        self._server, self.sessions = server, set()

    def connection_made(self, connection):
        self._server.connections.append(connection)

    def session_requested(self):
        # One that was requested in the same packet has no channel yet.
        self.sessions = {s for s in self.sessions if not (s._chan and s.is_closing())}
        if len(self.sessions) >= _MAX_SESSIONS:
            return False
        session = asyncssh.SSHServerProcess(self._server.serve, None, 3, False)
        self.sessions.add(session)
        return session


class Server:
    """Runs commands in a shell with ``environment``. As with sshd, they go on when
    their link is lost."""

    def __init__(self, folder, environment):
        self._folder, self._environment = folder, environment
        self._key = asyncssh.generate_private_key("ssh-ed25519")
        self._key.write_private_key(folder / "id_test")
        self._port = processes.free_port()
        self.parameters = {
            "host": "127.0.0.1",
            "port": self._port,
            "username": "tardis",
            "client_keys": [str(folder / "id_test")],
            "known_hosts": None,
            "agent_path": None,
            "config": None,
        }
        self.connections, self._children = [], []
        #: the next input that has this gets no reply
        self.cut_after = None
        #: whether the whole link is then cut, and not only that command's session
        self.cuts_link = False
        #: as ``command=`` in authorized_keys
        self.forced_command = None
        self._thread = LoopThread()
        self._thread.call(self._listen())

    async def _listen(self):
        self._listener = await asyncssh.listen(
            "127.0.0.1",
            self._port,
            server_factory=lambda: _Link(self),
            server_host_keys=[self._key],
            authorized_client_keys=asyncssh.import_authorized_keys(
                self._key.export_public_key().decode()
            ),
            encoding=None,
        )

    async def serve(self, session):
        with suppress(asyncssh.Error, OSError):
            if session.command is None:
                await session.stdin.read()
                return
            reads = not session.command.startswith(("condor_", "stat ", "od "))
            reads |= session.command.startswith("condor_submit")
            stdin = await session.stdin.read() if reads else b""
            child = await asyncio.create_subprocess_shell(
                self.forced_command or session.command,
                env=self._environment | {"SSH_ORIGINAL_COMMAND": session.command},
                cwd=self._folder,
                **dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE),
            )
            self._children.append(child)
            stdout, stderr = await child.communicate(stdin)
            if self.cut_after and self.cut_after in session.command + stdin.decode():
                self.cut_after = None
                if self.cuts_link:
                    session.channel.get_connection().abort()
                session.close()
                return
            session.stdout.write(stdout)
            session.stderr.write(stderr)
            session.exit(child.returncode)

    async def _stop(self):
        self._listener.close()
        while self.connections:
            self.connections.pop().abort()
        await self._listener.wait_closed()

    @contextmanager
    def down(self):
        self._thread.call(self._stop())
        yield
        self._thread.call(self._listen())

    @contextmanager
    def frozen(self):
        thawed = threading.Event()
        self._thread.loop.call_soon_threadsafe(thawed.wait)
        try:
            yield
        finally:
            thawed.set()

    def close(self):
        self._thread.call(self._stop())
        for child in self._children:
            if child.returncode is None:
                processes.kill_family(child.pid)
        self._thread.close()
