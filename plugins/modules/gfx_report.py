#!/usr/bin/python
# Copyright: The gfxfleet.rocm maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gfx_report
short_description: Write the fleet's report as HTML, JSON and CSV
version_added: 1.0.0
description:
  - The last step of the collection's playbooks. It reads what their earlier plays found out about each host.
  - It runs on the controller, and reports no change. In check mode it writes no file.
author: The gfxfleet.rocm maintainers (!UNKNOWN)
extends_documentation_fragment: gfxfleet.rocm.attributes
options:
  hosts:
    description: The hosts that get a row.
    type: list
    elements: str
    required: true
  kind:
    description: V(survey) after the playbook C(survey), and V(last-run) after the others. It names the files.
    type: str
    choices: [survey, last-run]
    required: true
  dest:
    description: The folder for the files, from the controller's working directory.
    type: path
    default: reports
"""

EXAMPLES = r"""
- name: Write the report again, for one rack
  gfxfleet.rocm.gfx_report:
    hosts: "{{ groups.rack1 }}"
    kind: survey
    dest: reports/rack1
  run_once: true
"""

RETURN = r"""
all_well:
  description: Whether every host's status is V(ok) or V(warning).
  returned: success
  type: bool
status:
  description: By host, V(fault), V(unreachable), V(could-not-tell), V(warning) or V(ok).
  returned: success
  type: dict
summary:
  description: A line for each host and, after a rollout, how to go on.
  returned: for V(last-run)
  type: str
table:
  description: The report as text.
  returned: success
  type: str
files:
  description: The paths of the files that were written.
  returned: success
  type: list
  elements: str
"""
