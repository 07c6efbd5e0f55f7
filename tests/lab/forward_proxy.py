"""A forward proxy that wants a login, and ends TLS with a private CA's certificate, as one that inspects traffic does.

It knows only the names in its `routes`, which no host can resolve, and connects to nothing else.
"""

import base64
import contextlib
import select
import socket
import socketserver
import ssl
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from .system import run

DOMAIN = "corp.test"
USER, PASSWORD = "corp\\ops", "s3same p@ss:w/rd#?$\"'%é"


class Visit(NamedTuple):
    name: str
    # The first line and the headers of the connection's first request, inside any tunnel.
    head: str


def authority(folder: Path, name: str) -> Path:
    """Makes a CA, and its certificate for every name in DOMAIN. Returns the CA's own."""
    ca = folder / f"{name}.pem"

    def issue(path: Path, *options: str | Path) -> None:
        key = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", path.with_suffix(".key"))
        run("openssl", "req", "-x509", "-days", "2", *key, "-subj", f"/CN={path.stem}", "-out", path, *options)

    issue(ca)
    extensions = ("-addext", f"subjectAltName=DNS:*.{DOMAIN}", "-addext", "basicConstraints=CA:FALSE")
    issue(ca.with_stem(f"{name}-site"), "-CA", ca, "-CAkey", ca.with_suffix(".key"), *extensions)
    return ca


@dataclass
class ForwardProxy:
    place: str
    ca: Path
    password: str = PASSWORD
    # A plain web server's HOST:PORT, by name.
    routes: dict[str, str] = field(default_factory=dict)
    visits: list[Visit] = field(default_factory=list)
    # The name in every request, also in those that were turned away.
    asked: list[str] = field(default_factory=list)

    @property
    def url(self) -> str:
        """As somebody would type it, with nothing encoded."""
        return f"http://{USER}:{self.password}@{self.place}"

    def route(self, label: str, place: str) -> str:
        self.routes[f"{label}.{DOMAIN}"] = place
        return f"{label}.{DOMAIN}"

    def carried(self, *words: str) -> bool:
        return any(all(word in visit.head for word in words) for visit in self.visits)


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64
    proxy: ForwardProxy


def _head(client: socket.socket) -> str:
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (byte := client.recv(1)):
            raise ConnectionError
        head += byte
    return head.decode("latin-1")


def _relay(client: socket.socket, origin: socket.socket) -> None:
    while ready := select.select([client, origin], [], [], 60)[0]:
        for source in ready:
            if not (block := source.recv(1 << 16)):
                return
            (origin if source is client else client).sendall(block)


class _Handler(socketserver.BaseRequestHandler):
    server: _Server

    def handle(self) -> None:
        self.request.settimeout(60)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            self._forward(self.request, self.server.proxy, stack)

    def _forward(self, client: socket.socket, proxy: ForwardProxy, stack: contextlib.ExitStack) -> None:
        first, *lines = _head(client).split("\r\n")[:-2]
        method, target, version = first.split()
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        name = url.hostname or ""
        proxy.asked.append(name)
        login = base64.b64encode(f"{USER}:{proxy.password}".encode()).decode()
        has_login = any(line.lower().startswith("proxy-authorization:") and line.split()[-1] == login for line in lines)
        if not has_login or name not in proxy.routes:
            status = "502 Bad Gateway" if has_login else "407 Proxy Authentication Required"
            return client.sendall(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())
        if method == "CONNECT":
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            site, context = proxy.ca.with_stem(f"{proxy.ca.stem}-site"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(site, site.with_suffix(".key"))
            client = stack.enter_context(context.wrap_socket(client, server_side=True))
            head = client.recv(1 << 16).decode("latin-1")
        else:
            kept = [line for line in lines if not line.lower().startswith(("proxy-", "connection:"))]
            head = "\r\n".join([f"{method} {url.path} {version}", *kept, "Connection: close", "", ""])
        proxy.visits.append(Visit(name, head))
        address, _, port = proxy.routes[name].rpartition(":")
        origin = stack.enter_context(socket.create_connection((address, int(port)), timeout=60))
        origin.sendall(head.encode("latin-1"))
        return _relay(client, origin)


@contextlib.contextmanager
def serve(folder: Path, address: str = "127.0.0.1") -> Iterator[ForwardProxy]:
    with _Server((address, 0), _Handler) as server:
        server.proxy = ForwardProxy(f"{address}:{server.server_address[1]}", authority(folder, "first"))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.proxy
        finally:
            server.shutdown()
