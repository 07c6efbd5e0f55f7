#!/usr/bin/python
# Copyright: The gfxfleet.rocm maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: host_files
short_description: Manage several files, folders and links in one call
version_added: 1.0.0
description:
  - Saves the two round trips that each unchanged M(ansible.builtin.template) costs. Files are replaced atomically.
  - It serves the collection's roles.
author: The gfxfleet.rocm maintainers
extends_documentation_fragment: gfxfleet.rocm.attributes.diff
options:
  files:
    description: The paths, handled in this order.
    type: list
    elements: dict
    required: true
    suboptions:
      path:
        description: An absolute path.
        type: str
        required: true
      state:
        description: What it should be. V(absent) removes a folder with all that it holds.
        type: str
        choices: [file, directory, absent]
        default: file
      content:
        description: The file's text.
        type: str
        default: ""
      secret_content:
        description: Text that follows O(files[].content) and is never shown. It makes the default mode V(0600).
        type: str
      mode:
        description: Octal permissions. V(0644) for a file and V(0755) for a folder if not given.
        type: str
      owner:
        description: The owning user. The group is that user's own.
        type: str
        default: root
      show_diff:
        description: Whether the diff shows the text.
        type: bool
        default: true
"""

EXAMPLES = r"""
- name: Write two drop-ins
  gfxfleet.rocm.host_files:
    files:
      - path: /etc/modules-load.d/example.conf
        content: "amdgpu\n"
      - path: /etc/modprobe.d/example.conf
        state: absent
"""

RETURN = r"""
changed_paths:
  description: The paths that changed.
  returned: success
  type: list
  elements: str
"""

from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.errors import HostError
from ..module_utils.files import Wanted, converge
from ..module_utils.running import finish

FILE_OPTIONS = {
    "path": {"type": "str", "required": True},
    "state": {"type": "str", "choices": ["file", "directory", "absent"], "default": "file"},
    "content": {"type": "str", "default": ""},
    "secret_content": {"type": "str", "no_log": True},
    "mode": {"type": "str"},
    "owner": {"type": "str", "default": "root"},
    "show_diff": {"type": "bool", "default": True},
}


def _wanted(entry: dict[str, Any]) -> Wanted:
    path, secret = Path(entry["path"]), entry["secret_content"]
    if not path.is_absolute() or ".." in path.parts or path == path.parent:
        raise HostError(f"{entry['path']!r} is not an absolute path below /.")
    mode = entry["mode"] or ("" if secret is None else "0600")
    if mode.strip("01234567"):
        raise HostError(f"The mode {mode!r} of {path} is not octal. Write it like '0644'.")
    show_diff = entry["show_diff"] and secret is None
    content = entry["content"] + (secret or "")
    return Wanted(path, entry["state"], content, int(mode, 8) if mode else None, entry["owner"], show_diff)


def write(module: AnsibleModule) -> dict[str, Any]:
    diffs = converge([_wanted(entry) for entry in module.params["files"]], module.check_mode)
    return {"changed": bool(diffs), "changed_paths": [diff["after_header"] for diff in diffs], "diff": diffs}


def main() -> None:
    spec = {"files": {"type": "list", "elements": "dict", "required": True, "options": FILE_OPTIONS}}
    finish(AnsibleModule(spec, supports_check_mode=True), write)


if __name__ == "__main__":
    main()
