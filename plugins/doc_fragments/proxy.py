"""The option that holds the proxy and the private CAs, which two modules share."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  proxy:
    type: dict
    suboptions:
      address:
        description: The proxy, as C(HOST:PORT).
        type: str
      login:
        description: C(USER:PASSWORD) for it, each percent-encoded.
        type: str
      bypass:
        description: The names, addresses and networks that are reached directly.
        type: list
        elements: str
      certificates:
        description: The private CAs, as one PEM text each.
        type: list
        elements: str
"""
