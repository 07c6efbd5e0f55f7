"""The simulated driver's count of VRAM in use.

A sandboxed Ollama cannot write to /sys, so it asks this daemon. Memory is held for as long as the
connection is open, which frees it however the holder ends, as a real driver does.
"""

import socket
import socketserver
import threading
from contextlib import suppress

from ..cards.models import IDLE_VRAM
from .places import VRAM_SOCKET, WRITABLE_SYSFS


class Allocation:
    """The client's side."""

    def __init__(self, pci: str) -> None:
        self._pci = pci
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(10)
        self._socket.connect(str(VRAM_SOCKET))

    def resize(self, size: int) -> None:
        """Returns once sysfs shows the new size."""
        self._socket.sendall(f"{self._pci} {size}\n".encode())
        self._socket.recv(1)

    def free(self) -> None:
        self._socket.close()


_held: dict[object, tuple[str, int]] = {}
_lock = threading.Lock()


def _hold(holder: object, pci: str, size: int) -> None:
    with _lock, suppress(FileNotFoundError):  # a test may have removed the card
        _held[holder] = (pci, size)
        if not size:
            del _held[holder]
        card = WRITABLE_SYSFS / "bus/pci/devices" / pci
        pending = card / ".pending"
        pending.write_text(f"{IDLE_VRAM + sum(held for where, held in _held.values() if where == pci)}\n")
        pending.replace(card / "mem_info_vram_used")


class _Holder(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        pci = ""
        with suppress(ConnectionError):
            for line in self.rfile:
                pci, size = line.decode().split()
                _hold(self, pci, int(size))
                self.wfile.write(b"\n")
        if pci:
            _hold(self, pci, 0)


def main() -> None:
    VRAM_SOCKET.unlink(missing_ok=True)
    server = socketserver.ThreadingUnixStreamServer(str(VRAM_SOCKET), _Holder)
    VRAM_SOCKET.chmod(0o666)
    server.serve_forever()
