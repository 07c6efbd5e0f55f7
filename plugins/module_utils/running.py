"""The common end of every module: a result, or an error that the operator can act on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .errors import HostError


def plan_part(module: Any, option: str, *keys: str) -> dict[str, Any]:
    """An option that takes a part of the plan, which has more keys than any one module reads."""
    if missing := [key for key in keys if key not in module.params[option]]:
        raise HostError(
            f"{option} lacks {', '.join(missing)}. Pass it as gfx_gate returns it; see the module's example."
        )
    return dict(module.params[option])


def finish(module: Any, work: Callable[[Any], dict[str, Any]]) -> None:
    """`module` is the AnsibleModule. A result that holds `failed` fails the task."""
    try:
        result = work(module)
    except HostError as error:
        result = {"failed": True, "msg": str(error)}
    except PermissionError as error:
        result = {"failed": True, "msg": f"{error}. Run with become: true."}
    except OSError as error:
        result = {"failed": True, "msg": f"{error}."}
    if not module._diff:
        result.pop("diff", None)
    if result.pop("failed", False):
        module.fail_json(**result)
    module.exit_json(**result)
