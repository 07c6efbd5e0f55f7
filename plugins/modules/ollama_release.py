#!/usr/bin/python
# Copyright: The gfxfleet.rocm maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ollama_release
short_description: Unpack an Ollama release beside the running one
version_added: 1.0.0
description:
  - Fetches the archives that the host lacks, checks their SHA-256 and unpacks them, owned by root,
    in C(/opt/ollama/releases/VERSION). The running service is not touched.
  - An archive without a pinned digest is checked against the release's C(sha256sum.txt).
  - An archive may be 16 GiB, and hold 100,000 files and 64 GiB.
author: The gfxfleet.rocm maintainers
extends_documentation_fragment: gfxfleet.rocm.attributes.diff
options:
  release:
    description: The C(ollama) part of the plan from M(gfxfleet.rocm.gfx_gate).
    type: dict
    required: true
  login:
    description: C(user:password) for the download site.
    type: str
"""

EXAMPLES = r"""
- name: Unpack the planned release beside the running one
  gfxfleet.rocm.ollama_release:
    release: "{{ gfx_plan.ollama }}"
"""

RETURN = r"""
path:
  description: The release's folder.
  returned: success
  type: str
unpacked:
  description: The archives that this call unpacked.
  returned: success
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.release import Release
from ..module_utils.running import finish, plan_part


def unpack(module: AnsibleModule) -> dict[str, Any]:
    plan = plan_part(module, "release", "version", "download_url", "archives")
    archives = {archive["name"]: archive["sha256"] for archive in plan["archives"]}
    release = Release(plan["version"], plan["download_url"], archives, module.params["login"])
    missing = release.missing()
    if missing and not module.check_mode:
        release.install(missing)
    diff = {"prepared": "".join(f"unpack {name} in {release.folder}\n" for name in missing)}
    return {"changed": bool(missing), "path": str(release.folder), "unpacked": missing, "diff": diff}


def main() -> None:
    spec = {"release": {"type": "dict", "required": True}, "login": {"type": "str", "no_log": True}}
    finish(AnsibleModule(spec, supports_check_mode=True), unpack)


if __name__ == "__main__":
    main()
