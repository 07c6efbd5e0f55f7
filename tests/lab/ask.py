"""Imports a small real model into a host's Ollama, and asks it a question."""

import hashlib
import http.client
import json
import socket
import subprocess
from http import HTTPStatus
from pathlib import Path
from typing import Any

from . import ssh
from .cache import cached
from .host import Host
from .system import LabError, run

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("config.json", "model.safetensors", "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json")
MODEL = "smollm2:135m"
TEMPLATE = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n"
OLLAMA = "127.0.0.1:11434"


def ask(host: Host, question: str) -> str:
    if MODEL not in [model["name"] for model in _call(host, "GET", "/api/tags")["models"]]:
        _import_model(host)
    request = {
        "model": MODEL,
        "messages": [{"role": "user", "content": question}],
        "options": {"temperature": 0, "num_predict": 128},
        "stream": False,
    }
    return str(_call(host, "POST", "/api/chat", json.dumps(request).encode())["message"]["content"]).strip()


def _download(folder: Path) -> None:
    # Slow to import, and nothing else in the lab needs it.
    from huggingface_hub import hf_hub_download

    for name in FILES:
        hf_hub_download(REPOSITORY, name, local_dir=folder)
    run("rm", "-rf", folder / ".cache")


def model_folder() -> Path:
    return cached("model-smollm2", (REPOSITORY, FILES), _download)


def model_files() -> dict[str, Path]:
    return {name: model_folder() / name for name in FILES}


def _import_model(host: Host) -> None:
    digests = {}
    for name, path in model_files().items():
        content = path.read_bytes()
        digests[name] = f"sha256:{hashlib.sha256(content).hexdigest()}"
        # Ollama hangs up on the upload of a blob that it already has.
        if _call(host, "HEAD", f"/api/blobs/{digests[name]}") == HTTPStatus.NOT_FOUND:
            _call(host, "POST", f"/api/blobs/{digests[name]}", content)
    request = {
        "model": MODEL,
        "files": digests,
        "template": TEMPLATE,
        "system": "You are a helpful assistant. Answer briefly.",
        "parameters": {"stop": ["<|im_end|>", "<|im_start|>"]},
        "stream": False,
    }
    _call(host, "POST", "/api/create", json.dumps(request).encode())


def _call(host: Host, method: str, path: str, body: bytes | None = None) -> Any:
    """One request to the host's loopback, through the stdio of `ssh -W`. Gives the JSON, or HEAD's status."""
    ours, theirs = socket.socketpair()
    with theirs:
        stdio = theirs.fileno()
        tunnel = subprocess.Popen(ssh.command(host.address, "-q", "-W", OLLAMA), stdin=stdio, stdout=stdio)
    ours.settimeout(300)
    connection = http.client.HTTPConnection(OLLAMA)
    connection.sock = ours
    try:
        connection.request(method, path, body)
        response = connection.getresponse()
        answer = response.read().decode()
    except (OSError, http.client.HTTPException) as error:
        raise LabError(f"No answer from Ollama at {OLLAMA} on {host.name} ({error}). Has site.yml run?") from error
    finally:
        connection.close()
        tunnel.kill()
        tunnel.wait(timeout=10)
    if method == "HEAD":
        return response.status
    if response.status >= HTTPStatus.BAD_REQUEST:
        raise LabError(f"{method} {path} on {host.name} gave {response.status}: {answer}")
    return json.loads(answer or "null")
