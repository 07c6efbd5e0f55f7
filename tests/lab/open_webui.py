"""Open WebUI from PyPI, for the image of `make test-webui`."""

import shutil
from pathlib import Path

from .cache import cached
from .system import LabError, run

# The image is Debian 12, whose Python this is. Open WebUI does not run on 3.13.
PYTHON = "python3.11"
# Speech, OCR and local embeddings, which bring gigabytes of PyTorch and are imported only when they are used.
LEFT_OUT = ("accelerate", "faster-whisper", "opencv-python-headless", "rapidocr", "sentence-transformers")
# pip resolves for this machine's 3.11, and redis asks for this only before 3.11.3. The image has 3.11.2.
ADDED = ("async-timeout",)
COMMAND = 'python3 -m uvicorn open_webui.main:app --host "${HOST:-0.0.0.0}" --port "${PORT:-8080}"'
# The official image has the first three as its layout. The others make up for the parts that are left out.
ENVIRONMENT = (
    "PYTHONPATH=/app",
    "DATA_DIR=/app/backend/data",
    "FRONTEND_BUILD_DIR=/app/open_webui/frontend",
    "OFFLINE_MODE=true",
    "RAG_EMBEDDING_ENGINE=ollama",
)


def site_packages(version: str) -> Path:
    def fill(folder: Path) -> None:
        if not shutil.which(PYTHON):
            raise LabError(f"Open WebUI's image needs {PYTHON}, with pip, on the PATH.")
        install = (PYTHON, "-m", "pip", "install", "--quiet", "--target", folder)
        run(*install, "--no-deps", f"open-webui=={version}", timeout=1800)
        metadata = (folder / f"open_webui-{version}.dist-info/METADATA").read_text().splitlines()
        needs = [line.removeprefix("Requires-Dist: ") for line in metadata if line.startswith("Requires-Dist: ")]
        kept = [need for need in needs if ";" not in need and not need.startswith(LEFT_OUT)]
        run(*install, *kept, *ADDED, timeout=3600)

    return cached("open-webui", (version, PYTHON, LEFT_OUT, ADDED), fill)
