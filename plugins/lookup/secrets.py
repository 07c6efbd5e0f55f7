# Copyright: The gfxfleet.rocm maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: secrets
short_description: The secrets that the plan leaves out
version_added: 1.0.0
description:
  - A plan is printed and stored, so it holds no secret. The roles hand these straight to options that are never logged.
author: The gfxfleet.rocm maintainers (!UNKNOWN)
"""

EXAMPLES = r"""
- name: Unpack a release from a mirror that needs a login
  gfxfleet.rocm.ollama_release:
    release: "{{ gfx_plan.ollama }}"
    login: "{{ lookup('gfxfleet.rocm.secrets').download_login }}"
"""

RETURN = r"""
_value:
  description:
    - C(download_login) from C(ollama_download_url), and the secret entries of the server's C(environment).
    - C(build_login) and C(overlay_login), from C(ollama_build) and C(ollama_rocblas_overlay).
    - C(models), with the token and the logins for the models' sources.
    - C(gateway), with its tokens, and the certificate and the key that come from the controller.
  type: list
  elements: dict
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..module_utils.redact import is_secret, split_login
from ..plugin_utils.build_plan import logins
from ..plugin_utils.compose_services import secret_environments
from ..plugin_utils.environment import user_environment
from ..plugin_utils.gateway_plan import gateway_secrets
from ..plugin_utils.host_variables import wishes_of
from ..plugin_utils.model_plan import model_secrets
from ..plugin_utils.report import Report
from ..plugin_utils.wishes import parse_wishes


class LookupModule(LookupBase):
    def run(self, terms: list[Any], variables: dict[str, Any] | None = None, **kwargs: Any) -> list[dict[str, Any]]:
        # The gate has already reported what is wrong with them.
        unheard = Report()
        wishes = parse_wishes(wishes_of(variables or {}, self._templar), unheard)
        environment = user_environment(wishes, unheard)
        return [
            {
                "download_login": split_login(wishes.ollama_download_url)[1],
                **logins(wishes),
                "compose": secret_environments(wishes),
                "environment": {name: value for name, value in sorted(environment.items()) if is_secret(name, value)},
                "gateway": gateway_secrets(wishes),
                "models": model_secrets(wishes),
            }
        ]
