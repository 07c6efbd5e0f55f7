"""`bin/ollama` of the stand-in releases. The real binary computes on the CPU; this shows the signs of a GPU."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlsplit

from . import discovery
from .narrator import Narrator
from .proxy import Server

PR_SET_PDEATHSIG = 1


def main(version: str) -> int | str:
    prefix = Path(sys.argv[0]).resolve().parent.parent
    real = prefix / "bin/ollama.real"
    if sys.argv[1:] not in (["serve"], ["start"]):
        os.execv(real, sys.argv)

    host, port = _requested_address()
    try:
        server = Server(host, port)
    except OSError as error:
        return f"Error: listen tcp {host}:{port}: bind: {str(error.strerror).lower()}"
    bound_host, bound_port = server.socket.getsockname()[:2]
    # Go listens on both families when it is asked for every address.
    address = f"[::]:{bound_port}" if bound_host == "0.0.0.0" else _join(bound_host, bound_port)

    shown = {"OLLAMA_HOST": f"http://{_join(host, port)}"}
    environment = {**os.environ, "OLLAMA_HOST": "127.0.0.1:0"}
    if discovery.reads_sysfs_itself(version):
        # Otherwise the real binary would claim the simulated cards by itself.
        shown["ROCR_VISIBLE_DEVICES"] = os.environ.get("ROCR_VISIBLE_DEVICES", "")
        environment["ROCR_VISIBLE_DEVICES"] = "-1"

    log, log_end = os.pipe()
    server.narrator = Narrator(version, prefix / "lib/ollama", log, address, shown)
    child = subprocess.Popen([real, "serve"], env=environment, stderr=log_end, preexec_fn=_die_with_parent)
    os.close(log_end)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _: child.send_signal(received))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    server.narrator.follow()
    status = child.wait(timeout=30)
    if status < 0:
        # Die as the real server did, since systemd tells signals from exit codes.
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return status


def _requested_address() -> tuple[str, int]:
    setting = os.environ.get("OLLAMA_HOST") or "127.0.0.1"
    url = urlsplit(setting if "://" in setting else f"//{setting}")
    default_port = {"http": 80, "https": 443}.get(url.scheme, 11434)
    return url.hostname or "0.0.0.0", default_port if url.port is None else url.port


def _join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
