"""A simulated model registry, Hugging Face hub and file server in one, with faults on request."""

import contextlib
import hashlib
import json
import re
import socketserver
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

BLOCK = 1 << 16
Content = bytes | Path


class Request(NamedTuple):
    path: str
    start: int
    authorization: str | None


@dataclass
class Fault:
    """Befalls the next `times` transfers whose path holds `text`, once they have sent `after` bytes."""

    text: str
    kind: Literal["cut", "stall", "damage"] | int
    times: int = 1000
    after: int = 0


def _open(content: Content) -> BinaryIO:
    return BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def _size(content: Content) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def sha256(content: Content) -> str:
    digest = hashlib.sha256()
    with _open(content) as file:
        while block := file.read(BLOCK):
            digest.update(block)
    return digest.hexdigest()


@dataclass
class Sources:
    place: str = ""
    files: dict[str, Content] = field(default_factory=dict)
    # Its files are served too.
    folder: Path | None = None
    faults: list[Fault] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    knows_ranges: bool = True
    # Stalled transfers go on when this is set.
    resumed: threading.Event = field(default_factory=threading.Event)

    @property
    def url(self) -> str:
        return f"http://{self.place}"

    def add_file(self, name: str, content: Content) -> dict[str, str]:
        """Returns the source of an entry in ollama_models."""
        self.files[f"/{name}"] = content
        return {"gguf": f"{self.url}/{name}", "checksum": sha256(content)}

    def add_model(self, name: str, weights: Content, claimed_bytes: int = 0, **config: str) -> dict[str, Any]:
        """Publishes or moves the tag `latest`. Returns an entry for ollama_models."""

        def layer(kind: str, content: Content) -> dict[str, Any]:
            digest = f"sha256:{sha256(content)}"
            self.files[f"/v2/team/{name}/blobs/{digest}"] = content
            return {"mediaType": f"application/vnd.{kind}", "digest": digest, "size": _size(content)}

        manifest = {
            "schemaVersion": 2,
            "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
            "config": layer("docker.container.image.v1+json", json.dumps({"model_format": "gguf", **config}).encode()),
            "layers": [layer("ollama.image.model", weights) | ({"size": claimed_bytes} if claimed_bytes else {})],
        }
        self.files[f"/v2/team/{name}/manifests/latest"] = json.dumps(manifest).encode()
        return {"name": f"{self.place}/team/{name}:latest", "insecure": True}

    def add_repository(self, name: str, files: Mapping[str, Content]) -> None:
        """Publishes or moves the branch `main`."""
        entries = [
            {"type": "file", "path": path, "size": _size(content)}
            | ({"lfs": {"oid": sha256(content)}} if path.endswith(".safetensors") else {})
            for path, content in files.items()
        ]
        commit = sha256(json.dumps(entries).encode())[:40]
        for revision in ("main", commit):
            self.files[f"/api/models/{name}/revision/{revision}"] = json.dumps({"sha": commit}).encode()
            self.files[f"/api/models/{name}/tree/{revision}"] = json.dumps(entries).encode()
            self.files |= {f"/{name}/resolve/{revision}/{path}": content for path, content in files.items()}

    def find(self, path: str) -> Content | None:
        if self.folder and ".." not in path and (file := self.folder / path.lstrip("/")).is_file():
            return file
        return self.files.get(path)

    def take_fault(self, path: str) -> Fault | None:
        fault = next((fault for fault in self.faults if fault.text in path and fault.times), None)
        if fault:
            fault.times -= 1
        return fault


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    sources: Sources


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 60

    def log_message(self, *_: object) -> None:
        """`Sources.requests` is the log."""

    def answer(self) -> None:
        sources, path = self.server.sources, self.path.partition("?")[0]
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")) if sources.knows_ranges else None
        start, content = int(span[1]) if span else 0, sources.find(path)
        sources.requests.append(Request(path, start, self.headers.get("Authorization")))
        # Ollama asks for a blob's size and address before the transfer itself.
        is_transfer = self.command == "GET" and (span or "/blobs/" not in path)
        fault = sources.take_fault(path) if is_transfer else None
        if fault and isinstance(fault.kind, int):
            return self.send_error(fault.kind)
        if content is None:
            return self.send_error(HTTPStatus.NOT_FOUND)
        if span and start >= _size(content):
            return self.send_error(HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE)
        end = min(_size(content), int(span[2]) + 1) if span and span[2] else _size(content)
        self.send_response(HTTPStatus.PARTIAL_CONTENT if span else HTTPStatus.OK)
        self.send_header("Content-Length", str(end - start))
        # Ollama refuses a blob whose answer does not say where it is.
        self.send_header("Location", path)
        if span:
            self.send_header("Content-Range", f"bytes {start}-{end - 1}/{_size(content)}")
        self.end_headers()
        if self.command != "HEAD":
            with _open(content) as file, contextlib.suppress(OSError):
                file.seek(start)
                self._send(file, end - start, fault)
        return None

    do_GET = do_HEAD = do_POST = answer

    def _copy(self, file: BinaryIO, count: int) -> None:
        for left in range(count, 0, -BLOCK):
            self.wfile.write(file.read(min(left, BLOCK)))

    def _send(self, file: BinaryIO, count: int, fault: Fault | None) -> None:
        if fault and fault.after < count:
            self._copy(file, fault.after)
            count -= fault.after
            if fault.kind == "cut":
                return
            if fault.kind == "stall":
                self.server.sources.resumed.wait(300)
            else:
                count -= self.wfile.write(bytes([file.read(1)[0] ^ 1]))
        self._copy(file, count)


@contextlib.contextmanager
def serve(address: str = "127.0.0.1") -> Iterator[Sources]:
    with _Server((address, 0), _Handler) as server:
        server.sources = Sources(f"{address}:{server.server_address[1]}")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.sources
        finally:
            server.sources.resumed.set()
            server.shutdown()
