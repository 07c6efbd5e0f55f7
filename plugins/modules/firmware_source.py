#!/usr/bin/python
# Copyright: The gfxfleet.rocm maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: firmware_source
short_description: Enable Debian's non-free-firmware component
version_added: 1.0.0
description:
  - Where apt's sources lack the component, adds it from the Debian mirror that the host already uses,
    in C(/etc/apt/sources.list.d/gfxfleet-firmware.sources).
author: The gfxfleet.rocm maintainers
extends_documentation_fragment: gfxfleet.rocm.attributes.diff
options:
  codename:
    description: The Debian release, such as V(trixie).
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Make Debian's firmware available
  gfxfleet.rocm.firmware_source:
    codename: trixie
"""

RETURN = ""

from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.apt_sources import FIRMWARE_SOURCE, firmware_source
from ..module_utils.files import Wanted, converge
from ..module_utils.layout import MARK
from ..module_utils.redact import redact
from ..module_utils.running import finish
from ..module_utils.sysfs import Tree


def enable(module: AnsibleModule) -> dict[str, Any]:
    with Tree() as tree:
        stanza = firmware_source(tree, module.params["codename"])
    wanted = Wanted(Path(FIRMWARE_SOURCE), "absent", show_diff=False)
    if stanza:
        public = redact(stanza) == stanza
        wanted = Wanted(wanted.path, "file", f"# {MARK}\n{stanza}", 0o644 if public else 0o600, show_diff=public)
    diffs = converge([wanted], module.check_mode)
    return {"changed": bool(diffs), "diff": diffs}


def main() -> None:
    finish(AnsibleModule({"codename": {"type": "str", "required": True}}, supports_check_mode=True), enable)


if __name__ == "__main__":
    main()
