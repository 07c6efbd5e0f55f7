"""Documentation for the modules that take files from a bundle."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  bundle_login:
    description: C(user:password) for the bundle's web server. The module's action plugin takes it from C(gfx_bundle).
    type: str
"""
