"""Packs the code in guest/ as single-file programs that a host's own Python runs."""

import io
import zipfile

from .paths import PACKAGE


def program(module: str, *arguments: str) -> bytes:
    """An executable that calls `main(*arguments)` of a guest module. The same sources give the same bytes."""
    files = {
        "__main__.py": f"from lab.guest.{module} import main\nraise SystemExit(main(*{arguments!r}))\n",
        "lab/__init__.py": "",
        "lab/cards/__init__.py": "",
    }
    for path in (PACKAGE / "cards/models.py", *sorted((PACKAGE / "guest").glob("*.py"))):
        files[f"lab/{path.relative_to(PACKAGE)}"] = path.read_text()
    buffer = io.BytesIO()
    buffer.write(b"#!/usr/bin/python3 -I\n")
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return buffer.getvalue()
