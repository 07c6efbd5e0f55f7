"""Says which run wants the lock, and takes it over from a run of this controller that has died."""

from __future__ import annotations

import os
from typing import Any

from ansible.plugins.action import ActionBase

from ..plugin_utils import this_run


class ActionModule(ActionBase):
    _supports_check_mode = True

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)

        def call(**others: Any) -> dict[str, Any]:
            # Every task runs in a child of ansible-playbook.
            holders = {"this": this_run.holder(os.getppid()), **others}
            return dict(self._execute_module(module_args={**self._task.args, "holders": holders}, task_vars=task_vars))

        try:
            result = call()
            return call(dead=result["holder"]) if "holder" in result and this_run.has_died(result["holder"]) else result
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
