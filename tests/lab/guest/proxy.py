"""The stand-in's API: the real server's, with /api/ps and faulty answers changed."""

import http.client
import io
import ipaddress
import json
import os
import re
import socket
import socketserver
from collections.abc import Iterator
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path

from . import faults
from .load import Load
from .narrator import Narrator

TIMEOUT = 900
BLOCK = 1 << 20
GENERATING = ("/api/generate", "/api/chat", "/v1/completions", "/v1/chat/completions")
GENERATED_TEXT = re.compile(rb'("(?:response|content|text)":")((?:[^"\\]|\\.)*)')


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128
    narrator: Narrator

    def __init__(self, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)


def _model_file(name: str) -> str:
    """The name of the blob that holds a model's weights."""
    store = Path(os.environ.get("OLLAMA_MODELS") or Path.home() / ".ollama/models")
    base, _, tag = name.lower().rpartition("/")[2].partition(":")
    parts = ["registry.ollama.ai", "library"]
    given = name.lower().split("/")[:-1]
    wanted = [*parts[: 2 - len(given)], *given, base, tag or "latest"]
    for manifest in store.glob("manifests/*/*/*/*"):
        if [part.lower() for part in manifest.parts[-4:]] == wanted:
            for layer in json.loads(manifest.read_text())["layers"]:
                if layer["mediaType"].endswith(".model"):
                    return str(layer["digest"]).replace(":", "-")
    return ""


def _on_one_thread(body: bytes) -> bytes:
    """A runner's threads spin while they wait for each other. With many hosts on few cores, an answer takes minutes."""
    with suppress(ValueError, TypeError, AttributeError):
        request = json.loads(body)
        return json.dumps(request | {"options": {"num_thread": 1, **(request.get("options") or {})}}).encode()
    return body


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = TIMEOUT
    server: Server

    def log_message(self, *_: object) -> None:
        """The real server logs each request."""

    def relay(self) -> None:
        narrator = self.server.narrator
        narrator.listening.wait(TIMEOUT)
        headers = {name.title(): value for name, value in self.headers.items() if name.lower() != "expect"}
        # On loopback, as the real server always is, Ollama refuses other hosts' names.
        if not ipaddress.ip_address(self.server.socket.getsockname()[0]).is_loopback:
            headers["Host"] = "localhost"
        body = b"".join(self._body()) if self.path in GENERATING else None
        if body and self.path.startswith("/api/") and "Content-Length" in headers:
            body = _on_one_thread(body)
            headers["Content-Length"] = str(len(body))
        upstream = http.client.HTTPConnection("127.0.0.1", narrator.upstream_port, timeout=TIMEOUT)
        with closing(upstream), suppress(OSError, http.client.HTTPException):
            self.close_connection, keep_alive = True, not self.close_connection
            chunked = "Transfer-Encoding" in headers
            if not chunked:
                headers.setdefault("Content-Length", "0")
            chunks = self._body() if body is None else iter([body])
            try:
                upstream.request(self.command, self.path, chunks, headers, encode_chunked=chunked)
            except (BrokenPipeError, ConnectionResetError):
                # Ollama answers without reading a blob that it already has.
                for _ in chunks:
                    pass
            response = upstream.getresponse()
            narrator.catch_up()
            self._answer(response, garble=response.status == 200 and body is not None and self._is_garbage(body))
            self.close_connection = not keep_alive

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_OPTIONS = relay

    def _body(self) -> Iterator[bytes]:
        if "Transfer-Encoding" in self.headers:
            while size := int(self.rfile.readline().split(b";")[0].strip() or b"0", 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
            return
        left = int(self.headers.get("Content-Length", 0))
        while left and (block := self.rfile.read(min(left, BLOCK))):
            left -= len(block)
            yield block

    def _answer(self, response: http.client.HTTPResponse, garble: bool) -> None:
        whole = None
        if self.path == "/api/ps" and self.command == "GET" and response.status == 200:
            whole = self._with_vram(response.read())
        elif not response.chunked:
            whole = response.read()
        chunked = whole is None and self.request_version != "HTTP/1.0"
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() != "transfer-encoding" and (name.lower() != "content-length" or self.command == "HEAD"):
                self.send_header(name, value)
        if chunked:
            self.send_header("Transfer-Encoding", "chunked")
        elif whole is not None and self.command != "HEAD":
            self.send_header("Content-Length", str(len(whole)))
        self.end_headers()
        # Ollama streams whole lines, so relaying by the line holds nothing back.
        for line in response if whole is None else io.BytesIO(whole):
            if garble:
                line = GENERATED_TEXT.sub(lambda match: match[1] + b"G" * len(match[2]), line)
            self.wfile.write(b"%x\r\n%s\r\n" % (len(line), line) if chunked else line)
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    def _load(self, model: str) -> Load | None:
        return self.server.narrator.load_of(_model_file(model))

    def _is_garbage(self, request: bytes) -> bool:
        load = self._load(json.loads(request)["model"])
        return load is not None and load.device.gpu.pci in faults.read().garbage

    def _with_vram(self, listing: bytes) -> bytes:
        answer = json.loads(listing)
        for model in answer["models"]:
            if load := self._load(model["name"]):
                model["size_vram"] = int(model["size"] * load.share_on_card)
        return json.dumps(answer, separators=(",", ":")).encode()
