"""Packs a module_utils module, with those that it imports, as a program that stays on a host."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from ..module_utils.layout import MARK

_SOURCES = Path(__file__).parent.parent / "module_utils"
_RELATIVE_IMPORT = re.compile(r"^from \.(\w*) import (.*)$", re.MULTILINE)


def _sources(module: str, found: dict[str, str]) -> dict[str, str]:
    if module not in found:
        found[module] = (_SOURCES / f"{module}.py").read_text()
        for imported, names in _RELATIVE_IMPORT.findall(found[module]):
            for name in [imported] if imported else names.split(", "):
                _sources(name, found)
    return found


def program_files(module: str, folder: str) -> list[dict[str, Any]]:
    """Entries for host_files. `python3 FOLDER ARGUMENTS` then calls the module's main."""
    texts = {f"gfxfleet/{name}.py": text for name, text in sorted(_sources(module, {}).items())}
    texts["__main__.py"] = f"import sys\n\nfrom gfxfleet.{module} import main\n\nmain(sys.argv[1:])\n"
    return [
        {"path": f"{folder}/{name}", "content": f"# {MARK}\n{text}", "show_diff": False} for name, text in texts.items()
    ]
