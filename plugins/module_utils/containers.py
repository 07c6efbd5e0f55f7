"""The few questions that the collection asks Docker about the stack's containers."""

from __future__ import annotations

import re

from .commands import run

PROJECT = "gfxfleet"
OLLAMA = "ollama"
EXPORTERS = ("exporter", "amd-exporter")
DOCKER_SECONDS = 20


def running(service: str) -> list[str]:
    """The ids of a service's running containers, less any from `compose run`."""
    labels = (f"project={PROJECT}", f"service={service}", "oneoff=False")
    filters = [f"--filter=label=com.docker.compose.{label}" for label in labels]
    return run("docker", "ps", "--quiet", "--no-trunc", *filters, timeout=DOCKER_SECONDS).stdout.split()


def current_start(service: str) -> str | None:
    """ID@TIME, which names one start as an invocation does for a unit. A restarted container keeps its id and log."""
    if not (found := running(service)):
        return None
    name = "--format={{.Id}}@{{.State.StartedAt}}"
    return run("docker", "inspect", name, found[0], timeout=DOCKER_SECONDS).stdout.strip()


def timed_log(start: str, since: str | None = None) -> list[tuple[str, str]]:
    """One start's lines with their times, which sort as text."""
    container, _, started = start.partition("@")
    output = run("docker", "logs", "--timestamps", f"--since={since or started}", container, timeout=DOCKER_SECONDS)
    lines = re.findall(r"^(\d{4}-\S+Z) (.*)$", f"{output.stdout}\n{output.stderr}", re.MULTILINE)
    return sorted(lines, key=lambda line: line[0])


def log(start: str, pattern: str) -> list[str]:
    """The matching lines of one start of a container, and of no other."""
    return [line for _, line in timed_log(start) if re.search(pattern, line)]
