"""Loopback servers for TARDIS's plugins, which first refuse or hang"""

import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not server.works:
            server.closed.wait()
            return
        taken = server.take(self.command, json.loads(body or "{}"))
        reply = b"RECORD_EXISTS" if taken is None else json.dumps(taken).encode()
        self.send_response(500 if taken is None else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(reply)))
        self.send_header("X-Elastic-Product", "Elasticsearch")
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = do_PUT = answer

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    def __init__(self, hangs):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.server_bind()
        self.address = {"host": "127.0.0.1", "port": self.server_port}
        self.works, self.closed = False, threading.Event()
        #: by drone, in the order of arrival
        self.heard = defaultdict(list)
        self._thread = threading.Thread(target=self.serve_forever)
        if hangs:
            self._listen()

    def _listen(self):
        if not self._thread.is_alive():
            self.server_activate()
            self._thread.start()

    def recover(self):
        self.works = True
        self._listen()

    def __exit__(self, *_):
        self.closed.set()
        if self._thread.is_alive():
            self.shutdown()
        self.server_close()


class Elasticsearch(_Server):
    def take(self, _, body):
        if "state" in body:
            self.heard[body["drone_uuid"]].append(body["state"].removesuffix("State"))
        version = {"number": "7.17.0", "build_flavor": "default"}
        return {"version": version, "hits": {"total": {"value": 0}}}


class Auditor(_Server):
    def __init__(self, hangs):
        #: The amount of each component, for each record that was taken.
        self.sizes = []
        super().__init__(hangs)

    def take(self, method, body):
        """Take a record, or return None if the server already has it."""
        if method == "POST" and self.heard[body["record_id"]]:
            return None
        self.sizes.append({part["name"]: part["amount"] for part in body["components"]})
        self.heard[body["record_id"]].append({"POST": "start", "PUT": "stop"}[method])
        return {}
