"""A web server on loopback that serves byte ranges, counts what it sends, and can play the Hub."""

import base64
import json
import re
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

COMMIT = "c0ffee" + "0" * 34


class FileServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}  # path: bytes
        self.repositories = {}  # name: ({path: bytes}, "public" | "private" | "gated")
        self.token = "hf_test_token"
        self.redirects = {}
        self.faults = []  # one for each next request: a status, "drop" or "stall"
        self.stall_seconds = 0.5
        self.ranges = True
        self.longest_answer = None
        self.requests = []  # (path, headers)
        self.sent = 0
        self.spaces = {}  # name: (how it was created, {path: bytes})
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    _fault = None

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)[1:]
        server.requests.append((path, self.headers))
        self._fault = server.faults.pop(0) if server.faults else None
        if self._fault == "stall":
            time.sleep(server.stall_seconds)
        elif isinstance(self._fault, int):
            self._send(self._fault)
        elif path in server.redirects:
            self._send(302, Location=server.redirects[path])
        elif match := re.fullmatch(r"api/spaces/([^/]+/[^/]+)/tree/main", path):
            self._json([{"type": "file", "path": own, "size": 0, "oid": ""} for own in server.spaces[match[1]][1]])
        elif match := re.fullmatch(r"api/models/([^/]+/[^/]+)(?:/revision/(.+))?", path):
            self._hub(*match.groups(), None)
        elif match := re.fullmatch(r"([^/]+/[^/]+)/resolve/([^/]+)/(.+)", path):
            self._hub(*match.groups())
        elif path in server.files:
            self._file(server.files[path])
        else:
            self._send(404)

    def do_POST(self):
        """As much of the Hub as publishing a Space needs."""
        server, path, body = self.server, self.path[1:], self.rfile.read(int(self.headers["Content-Length"]))
        server.requests.append((path, self.headers))
        if path == "api/validate-yaml":
            self._json({})
        elif self.headers.get("Authorization") != f"Bearer {server.token}":
            self._send(403, b'{"error": "This token may not write"}', Content_Type="application/json")
        elif path == "api/repos/create":
            name = "{organization}/{name}".format(**json.loads(body))
            server.spaces.setdefault(name, (json.loads(body), {}))
            self._json({"url": f"{server.url}/spaces/{name}"})
        elif "/preupload/" in path:
            self._json(
                {
                    "files": [
                        {**own, "uploadMode": "regular", "shouldIgnore": False} for own in json.loads(body)["files"]
                    ]
                }
            )
        else:
            name = re.match(r"api/spaces/([^/]+/[^/]+)/commit/", path)[1]
            for line in map(json.loads, body.splitlines()[1:]):
                server.spaces[name][1].pop(line["value"]["path"], None)
                if line["key"] == "file":
                    server.spaces[name][1][line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            self._json({"commitUrl": f"{server.url}/spaces/{name}/commit/{COMMIT}", "commitOid": COMMIT})

    def _json(self, value):
        self._send(200, json.dumps(value).encode(), Content_Type="application/json")

    def _hub(self, name, revision, path):
        files, access = self.server.repositories.get(name, (None, None))
        known = self.headers.get("Authorization") == f"Bearer {self.server.token}"
        if files is None or (access == "private" and not known):
            self._send(404 if known else 401, X_Error_Code="RepoNotFound")
        elif revision not in (None, "main", "refs/pr/1", COMMIT):
            self._send(404, X_Error_Code="RevisionNotFound")
        elif path is None:
            siblings = [{"rfilename": file, "size": len(data)} for file, data in files.items()]
            self._send(200, json.dumps({"id": name, "sha": COMMIT, "siblings": siblings}).encode())
        elif access == "gated" and not known:
            self._send(401, X_Error_Code="GatedRepo")
        else:
            self._file(files[path])

    def _file(self, data):
        if not self.server.ranges:
            return self._send(200, data)
        start, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"]).groups())
        if start >= len(data):
            return self._send(416, Content_Range=f"bytes */{len(data)}")
        body = data[start : last + 1][: self.server.longest_answer]
        return self._send(206, body, Content_Range=f"bytes {start}-{start + len(body) - 1}/{len(data)}")

    def _send(self, status, body=b"", **headers):
        self.server.sent += len(body)
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(body[: len(body) // 2] if self._fault == "drop" else body)
