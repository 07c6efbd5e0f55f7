"""The one way out for the collection's own downloads."""

from __future__ import annotations

import urllib.request
from typing import Any


def opener(*handlers: Any) -> urllib.request.OpenerDirector:
    return urllib.request.build_opener(*handlers)
