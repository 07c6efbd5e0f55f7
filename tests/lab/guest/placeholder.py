"""Takes the place of Grafana or Open WebUI in an image. It answers the health check, and says what it is."""

import os
import signal
import sys
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

# Where each one listens unless its own variables say otherwise, and its health check.
PROGRAMS = {
    "Grafana": ("GF_SERVER_HTTP_ADDR", "GF_SERVER_HTTP_PORT", 3000, "/api/health"),
    "Open WebUI": ("HOST", "PORT", 8080, "/health"),
}


def main() -> None:
    name = sys.argv[1]
    address, port, default_port, health = PROGRAMS[name]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200 if self.path in ("/", health) else 404)
            self.end_headers()
            self.wfile.write(f"The lab's placeholder for {name}.\n".encode())

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    ThreadingTCPServer.allow_reuse_address = True
    ThreadingTCPServer((os.environ.get(address, ""), int(os.environ.get(port, default_port))), Handler).serve_forever()
