"""Where things live on a host."""

from __future__ import annotations

from pathlib import Path

SERVICE = "ollama.service"
SERVICE_USER = "ollama"
UNIT = Path("/etc/systemd/system") / SERVICE

RELEASES = Path("/opt/ollama/releases")
CURRENT_RELEASE = Path("/opt/ollama/current")
RELEASE_RECORD_NAME = "gfxfleet-release.json"
COMMAND = Path("/usr/local/bin/ollama")
DOWNLOADS = Path("/var/cache/gfxfleet")
PROGRAMS = Path("/usr/local/lib/gfxfleet")

SERVICE_RECORD = Path("/etc/gfxfleet/ollama.json")
ENVIRONMENT = Path("/etc/gfxfleet/ollama.env")
SECRET_ENVIRONMENT = Path("/etc/gfxfleet/ollama.secret.env")
PROOF_RECORD = Path("/var/lib/gfxfleet/proof.json")

# The first line of every text file that the collection owns holds this.
MARK = "Managed by gfxfleet.rocm"
