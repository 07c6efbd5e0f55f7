"""A small client for Ollama's HTTP API on this host. It never goes through a proxy."""

from __future__ import annotations

import hashlib
import http.client
import json
from dataclasses import dataclass
from typing import Any

from .errors import HostError
from .redact import redact

MAX_ANSWER_BYTES = 16 << 20
_LOOPBACK_FOR_WILDCARD = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Api:
    address: str
    port: int
    timeout: float = 30

    def call(self, method: str, path: str, body: dict[str, Any] | bytes | None = None) -> dict[str, Any]:
        host = _LOOPBACK_FOR_WILDCARD.get(self.address, self.address)
        connection = http.client.HTTPConnection(host, self.port, timeout=self.timeout)
        try:
            connection.request(method, path, json.dumps(body).encode() if isinstance(body, dict) else body)
            response = connection.getresponse()
            answer = json.loads(response.read(MAX_ANSWER_BYTES).strip() or b"{}")
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise HostError(f"Ollama gave no usable answer to {path} on port {self.port}: {error}.") from None
        finally:
            connection.close()
        if not isinstance(answer, dict):
            raise HostError(f"The answer to {path} on port {self.port} is not Ollama's.")
        if response.status >= http.HTTPStatus.BAD_REQUEST or "error" in answer:
            raise HostError(redact(f"Ollama answered {path} with {response.status}: {answer.get('error')}."))
        return answer

    def version(self) -> str:
        return str(self.call("GET", "/api/version").get("version"))

    def loaded(self) -> list[dict[str, Any]]:
        return list(self.call("GET", "/api/ps").get("models") or [])

    def stored(self) -> list[dict[str, Any]]:
        return list(self.call("GET", "/api/tags").get("models") or [])

    def import_gguf(self, name: str, gguf: bytes) -> str:
        """Returns the file's SHA-256."""
        sha256 = hashlib.sha256(gguf).hexdigest()
        self.call("POST", f"/api/blobs/sha256:{sha256}", gguf)
        self.call("POST", "/api/create", {"model": name, "files": {"model.gguf": f"sha256:{sha256}"}, "stream": False})
        return sha256

    def unload(self, name: str) -> None:
        self.call("POST", "/api/generate", {"model": name, "keep_alive": 0})

    def delete(self, name: str) -> None:
        self.call("DELETE", "/api/delete", {"model": name})
