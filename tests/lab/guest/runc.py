"""Stands before runc, and shows each new container the simulated cards in place of this machine's own /sys."""

import json
import sys
from pathlib import Path

from .places import SHARE


def main() -> None:
    path = Path(sys.argv[sys.argv.index("--bundle") + 1], "config.json")
    config = json.loads(path.read_text())
    shown = [
        {"destination": folder, "source": folder, "type": "bind", "options": ["rbind", "ro"]}
        for folder in ("/sys", str(SHARE))
    ]
    config["mounts"] = [*shown, *(mount for mount in config["mounts"] if mount["destination"] != "/sys")]
    path.write_text(json.dumps(config))
