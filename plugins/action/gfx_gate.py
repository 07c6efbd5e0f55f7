"""Runs the gate on the controller."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ..plugin_utils import values
from ..plugin_utils.gate import decide
from ..plugin_utils.host_variables import wishes_of
from ..plugin_utils.report import PARTS, Problem
from ..plugin_utils.wishes import SPECS

_OWN_OPTIONS = ("facts", "parts", "require_driver")


def _unknown_options(arguments: dict[str, Any]) -> list[Problem]:
    known = [*SPECS, *_OWN_OPTIONS]
    return [
        Problem(
            "unknown-variable", f"gfx_gate has no option {name}.", f"Did you mean {values.nearest(name, known, 0)}?"
        )
        for name in arguments
        if name not in known
    ]


def _own_options(arguments: dict[str, Any]) -> tuple[dict[str, Any], tuple[str, ...], bool]:
    facts = arguments.get("facts")
    if not isinstance(facts, Mapping) or not isinstance(facts.get("gpus"), list):
        raise AnsibleActionFail('Run gfx_facts first, and pass facts: "{{ ansible_facts.amd_gpu }}".')
    try:
        parts = values.list_of(values.one_of(*PARTS))(arguments.get("parts", PARTS))
        return dict(facts), parts, values.boolean(arguments.get("require_driver", False))
    except values.BadValue as bad:
        raise AnsibleActionFail(f"parts or require_driver {bad}. {bad.remedy}") from None


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        variables = task_vars or {}
        super().run(tmp, variables)
        arguments = dict(self._task.args)
        facts, parts, require_driver = _own_options(arguments)
        given = wishes_of(variables, self._templar) | {name: arguments[name] for name in SPECS if name in arguments}
        decision = decide(facts, given, variables.keys(), parts, require_driver, _unknown_options(arguments))
        # No host name, so that a fleet's identical warnings are shown once.
        for warning in decision.warnings:
            Display().warning(warning)
        if decision.plan is not None:
            return {"changed": False, "plan": decision.plan, "problems": []}
        host = variables.get("inventory_hostname", "")
        indent = " " * (len(host) + 2)
        return {
            "failed": True,
            "msg": "\n".join(f"{host}: {problem.message}\n{indent}{problem.remedy}" for problem in decision.problems),
            "problems": [asdict(problem) for problem in decision.problems],
        }
