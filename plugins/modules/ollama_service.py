#!/usr/bin/python
# Copyright: The gfxfleet.rocm maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: ollama_service
short_description: Switch to the planned Ollama release and have it running
version_added: 1.0.0
description:
  - Points C(/opt/ollama/current) at the release, enables C(ollama.service) and waits for its API.
  - The service is restarted only if the running process started from other files than those now on disk,
    or if the last proof found that this start did not see its cards.
author: The gfxfleet.rocm maintainers
extends_documentation_fragment: gfxfleet.rocm.attributes.diff
options:
  release:
    description: The C(ollama) part of the plan from M(gfxfleet.rocm.gfx_gate).
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Serve the planned release
  gfxfleet.rocm.ollama_service:
    release: "{{ gfx_plan.ollama }}"
"""

RETURN = r"""
actions:
  description: What was done, and why.
  returned: success
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.ollama_api import Api
from ..module_utils.running import finish, plan_part
from ..module_utils.service import serve


def converge(module: AnsibleModule) -> dict[str, Any]:
    plan = plan_part(module, "release", "version", "listen_address", "port", "wait_seconds")
    api = Api(plan["listen_address"], plan["port"])
    actions, diffs = serve(plan["version"], api, plan["wait_seconds"], module.check_mode)
    return {"changed": bool(actions), "actions": actions, "diff": diffs}


def main() -> None:
    finish(AnsibleModule({"release": {"type": "dict", "required": True}}, supports_check_mode=True), converge)


if __name__ == "__main__":
    main()
