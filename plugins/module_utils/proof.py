"""The proof: which evidence to gather from the service, and the record of the result."""

from __future__ import annotations

import contextlib
import time
from dataclasses import asdict, dataclass, field
from typing import Any

from . import layout, probe_model, systemd
from .errors import HostError
from .gpus import read_gpus
from .listeners import contenders, describe, read_listeners
from .model_names import key_of
from .model_speed import Speeds, tokens_per_second
from .ollama_api import Api, Refused, Silent, is_embedder, is_kept_loaded, weight_blobs
from .probing import Server, is_probe, single_card_server
from .records import read_record, write_record
from .sysfs import Tree
from .verdicts import PASSED, UNVERIFIED, Finding, Observation, judge_answer, judge_load, judge_start, worst


def _gist(model: dict[str, Any] | None) -> tuple[str, bool] | None:
    """The rate itself is never the same twice, and is no news."""
    return (model["digest"], model["slower"]) if model else None


@dataclass
class Proof:
    """`plan` is the plan's `ollama` part. The largest of `models` is loaded and timed."""

    plan: dict[str, Any]
    timeout: float
    allow_spill: bool = False
    force: bool = False
    models: list[str] = field(default_factory=list)
    model: dict[str, Any] | None = None
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)
    invocation: str = ""
    full: bool = True
    needs_restart: bool = False

    @property
    def cards(self) -> list[str]:
        return [card["pci"] for card in self.plan["cards"]]

    def run(self) -> dict[str, Any]:
        """Returns the result, whose `changed` says whether it was news."""
        last = read_record(layout.PROOF_RECORD) or {}
        try:
            if server := self._find_service():
                self.full = self.force or not self._agrees_with(last, PASSED[self.plan["backend"]])
                self._examine(server)
                self._examine_model(server, None if self.full else last.get("model"))
        except HostError as error:
            self.findings.append(Finding("error", str(error)))
        fault = worst(self.findings)
        verdict = fault.verdict if fault else PASSED[self.plan["backend"]]
        result = {
            **self._identity(verdict),
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "findings": [asdict(finding) for finding in self.findings],
            "evidence": self.evidence,
            "needs_restart": self.needs_restart,
            "model": self.model,
        }
        changed = not self._agrees_with(last, verdict) or _gist(self.model) != _gist(last.get("model"))
        if changed or self.model != last.get("model"):
            write_record(layout.PROOF_RECORD, result)
        return {**result, "depth": "full" if self.full else "live", "changed": changed}

    def _identity(self, verdict: str) -> dict[str, Any]:
        release = {"version": self.plan["version"], "backend": self.plan["backend"]}
        return {**release, "cards": self.cards, "invocation": self.invocation, "verdict": verdict}

    def _agrees_with(self, record: dict[str, Any], verdict: str) -> bool:
        return all(record.get(key) == value for key, value in self._identity(verdict).items())

    def _find_service(self) -> Server | None:
        address, port = self.plan["listen_address"], self.plan["port"]
        owners = contenders(read_listeners(), address, port)
        if strangers := [owner for owner in owners if owner["unit"] != layout.SERVICE]:
            message = f"Port {port} belongs to {describe(strangers[0])}, not to {layout.SERVICE}."
            self.findings.append(Finding("wrong-server", f"{message} Stop it, or set ollama_port."))
            return None
        unit = systemd.show(layout.SERVICE, "ActiveState", "InvocationID")
        if unit["ActiveState"] != "active" or not owners:
            log = systemd.recent_log(layout.SERVICE, layout.CARDS_SERVICE)
            raise HostError(
                f"{layout.SERVICE} is not serving on port {port}. Run the ollama role. Its log ends:\n{log}"
            )
        self.invocation = unit["InvocationID"]
        api = Api(address, port, self.timeout)
        configured = read_record(layout.SERVICE_RECORD) or {}
        version = api.version()
        # An own build reports whatever version its builder gave it.
        is_planned_release = version == self.plan["version"] or self.plan.get("own_build")
        if not is_planned_release or any(configured.get(key) != self.plan.get(key) for key in ("folder", "cards")):
            message = f"The service (Ollama {version}) does not run the plan's release and cards. Run the ollama role."
            self.findings.append(Finding("wrong-server", message))
            return None
        with Tree() as tree:
            devices = [gpu for gpu in read_gpus(tree)["gpus"] if gpu["pci"] in self.cards]
        if gone := sorted(set(self.cards) - {gpu["pci"] for gpu in devices}):
            raise HostError(f"{', '.join(gone)} has left the PCI bus since the plan was made.")
        return Server(api, self.invocation, devices)

    def _examine(self, service: Server) -> None:
        if self.plan["backend"] == "cpu":
            if self.full or not service.api.loaded():
                self._probe(service, "the probe model")
            return
        # Loading the probe beside a user's model could evict it, so a busy service is only looked at.
        loaded = [model for model in service.api.loaded() if not is_probe(model)]
        if loaded:
            self._observe(service, loaded)
        else:
            self._probe(service, "the probe model" + (f" on {self.cards[0]}" if len(self.cards) == 1 else ""))
        if not self.full:
            return
        start = service.log()
        at_start = judge_start(start, self.plan["backend"], service.devices)
        self.findings += at_start
        self.evidence += [device.line for device in start.devices]
        self.needs_restart = any(finding.verdict != UNVERIFIED for finding in at_start)
        if (loaded or len(self.cards) > 1) and not any(finding.verdict == "cpu" for finding in self.findings):
            for number, card in enumerate(self.cards):
                self._probe_card(number, card, [gpu for gpu in service.devices if gpu["pci"] == card])

    def _probe(self, server: Server, subject: str) -> None:
        seen, answer = server.probe(subject)
        findings = [] if self.plan["backend"] == "cpu" else judge_load(seen, self.plan["backend"])
        if findings:
            findings[0].evidence.extend(server.log().trouble[-4:])
        self.findings += findings + judge_answer(subject, answer, probe_model.ANSWER)
        self.evidence += [*(seen.load.lines if seen.load else ()), f"{subject} answered {answer[:40]!r}"]
        if server.devices:
            self.evidence.append(f"the kernel's VRAM count rose by {seen.kernel_bytes} bytes")

    def _probe_card(self, number: int, card: str, devices: list[dict[str, Any]]) -> None:
        try:
            with single_card_server(number, devices, self.timeout) as server:
                self._probe(server, f"the probe model on {card}")
        except HostError as error:
            self.findings.append(Finding("error", f"The probe failed on {card}: {error}"))

    def _observe(self, service: Server, loaded: list[dict[str, Any]]) -> None:
        start = service.log()
        for listing in loaded:
            seen = service.observe(listing, start)
            if not any(model["name"] == listing["name"] for model in service.api.loaded()):
                continue
            self._judge_users_model(seen)

    def _judge_users_model(self, seen: Observation) -> None:
        self.evidence += seen.load.lines if seen.load else []
        for finding in judge_load(seen, self.plan["backend"]) if self.plan["backend"] != "cpu" else ():
            if self.allow_spill and finding.verdict == "partial":
                self.warnings.append(finding.message)
            else:
                self.findings.append(finding)

    def _examine_model(self, service: Server, proven: dict[str, Any] | None) -> None:
        """`proven` is the last result, if it was for this start of the service."""
        if not self.models or any(finding.verdict != UNVERIFIED for finding in self.findings):
            return
        wanted = set(map(key_of, self.models))
        # A cloud model computes nothing here.
        stored = [each for each in service.api.stored() if key_of(each["name"]) in wanted and "remote_host" not in each]
        if not stored:
            self.warnings.append(f"{', '.join(self.models)} is not in the store, so only the probe was tried.")
            return
        chosen = max(stored, key=lambda model: (model["size"], model["name"]))
        if proven and proven["digest"] == chosen["digest"]:
            self.model = proven
            return
        try:
            self._time_model(service, chosen)
        except Refused as error:
            remedy = "If this release is too old for it, raise ollama_version: a new download would not help."
            self.findings.append(Finding("model-failed", f"{chosen['name']} did not run. {error} {remedy}"))
        except Silent:
            message = f"{chosen['name']} did not answer within {self.timeout:g} s. Raise verify_timeout."
            self.findings.append(Finding("model-failed", message))

    def _time_model(self, service: Server, chosen: dict[str, Any]) -> None:
        api, name, speeds = service.api, chosen["name"], Speeds(layout.SPEED_RECORD)
        shown = api.show(name)
        weights = next(iter(weight_blobs(shown)), chosen["digest"])
        speed: dict[str, Any] = {}

        def measure(**options: int) -> None:
            can_answer = not is_embedder(shown)
            speed.update(speeds.measure(weights, lambda: tokens_per_second(api, name, options) if can_answer else None))

        loaded = [model for model in api.loaded() if not is_probe(model)]
        if not loaded:
            self._judge_users_model(service.try_model(name, measure))
        elif kept := next(
            (each for each in loaded if each["digest"] == chosen["digest"] and is_kept_loaded(each)), None
        ):
            # `_observe` has judged it. Another context would reload it, and its users may keep us waiting.
            with contextlib.suppress(Silent):
                measure(**({"num_ctx": kept["context_length"]} if kept.get("context_length") else {}))
        if not speed:
            self.warnings.append(f"{name} was not timed, since the service is in use. A later run does that.")
        elif all(finding.verdict == UNVERIFIED for finding in self.findings):
            self.model = {"name": name, "digest": chosen["digest"], **speed}
            speeds.keep(
                weights, speed, {"name": name, "version": self.plan["version"], "backend": self.plan["backend"]}
            )
