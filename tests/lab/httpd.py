"""The mirror's web server. Usage: httpd.py ADDRESS PORT FOLDER REQUEST_LOG"""

import json
import socketserver
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from typing import Any


def main(address: str, port: str, folder: str, request_log: str) -> None:
    class Handler(SimpleHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True
        timeout = 60

        def guess_type(self, path: Any) -> str:
            # Docker tells the kinds of manifest apart by this header.
            is_manifest = Path(path).parent.name == "manifests" and Path(path).is_file()
            return json.loads(Path(path).read_text())["mediaType"] if is_manifest else super().guess_type(path)

        def log_request(self, code: int | str = 0, size: int | str = 0) -> None:
            # This runs before the answer is sent, so a client that has its answer is in the log.
            entry = [self.client_address[0], self.command, getattr(self, "path", ""), int(code)]
            with Path(request_log).open("a") as log:
                log.write(json.dumps(entry) + "\n")

    # Not HTTPServer, which waits for a reverse lookup of its address.
    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = True
        request_queue_size = 128

    Server((address, int(port)), partial(Handler, directory=folder)).serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
