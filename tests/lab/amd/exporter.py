"""A stand-in for AMD's exporter: its package's name, unit, flags and settings at v1.5.1, and one metric."""

import tempfile
from pathlib import Path

from .. import aptrepo
from ..deb import Package
from .repositories import CLASSIC_KEY, SUITES

VERSION = "1.5.1"
_PROGRAM = """#!/usr/bin/python3
import argparse, http.server, json

flags = argparse.ArgumentParser()
flags.add_argument("-amd-metrics-config", type=open)
flags.add_argument("-bind", default="0.0.0.0")
given = flags.parse_args()
config = json.load(given.amd_metrics_config)


class Metrics(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(f"{config['CommonConfig']['MetricsFieldPrefix']}gpu_nodes_total 2\\n".encode())


http.server.HTTPServer((given.bind, config["ServerPort"]), Metrics).serve_forever()
"""
_UNIT = "[Service]\nExecStart=/usr/local/bin/amd-metrics-exporter\n\n[Install]\nWantedBy=multi-user.target\n"


def publish(mirror_root: Path) -> None:
    files = {
        "/usr/local/bin/amd-metrics-exporter": _PROGRAM,
        "/usr/lib/systemd/system/amd-metrics-exporter.service": _UNIT,
    }
    scripts = {"prerm": "systemctl disable --now amd-metrics-exporter.service"}
    folder = mirror_root / "amd/device-metrics-exporter/apt" / VERSION
    with tempfile.TemporaryDirectory() as scratch:
        deb = Package("amdgpu-exporter", VERSION, files=files, scripts=scripts).build(Path(scratch))
        for suite in SUITES:
            aptrepo.write_repository(
                folder, suite, {"main": [deb]}, aptrepo.signing_key(CLASSIC_KEY), "repo.radeon.com"
            )
