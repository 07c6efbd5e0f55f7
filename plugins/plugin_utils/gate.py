"""The gate: facts and wishes in, a plan or every problem out. It never touches a host."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from .cards import Choice, choose_cards, describe
from .driver_plan import current_driver, plan_driver
from .ollama_plan import plan_ollama
from .report import PARTS, Problem, Report
from .systems import check_system
from .tuning_plan import plan_tuning
from .wishes import Wishes, check_names, parse_wishes


@dataclass(frozen=True)
class Decision:
    plan: dict[str, Any] | None
    problems: list[Problem]
    warnings: list[str]


def _cards_part(choice: Choice) -> dict[str, Any]:
    keys = ("pci", "gfx", "vram_bytes")
    return {
        "used": [{key: asdict(card)[key] for key in keys} for card in choice.used],
        "left_out": [{"pci": address, "reason": reason} for address, reason in choice.left_out.items()],
    }


def _verify_part(wishes: Wishes) -> dict[str, Any]:
    return {
        "accept_unverified": wishes.verify_accept_unverified,
        "allow_spill": wishes.ollama_allow_spill,
        "force": wishes.verify_force,
        "timeout": wishes.verify_timeout,
    }


def decide(
    facts: dict[str, Any],
    given: Mapping[str, Any],
    other_names: Iterable[str] = (),
    parts: Collection[str] = PARTS,
    require_driver: bool = False,
    known_problems: Iterable[Problem] = (),
) -> Decision:
    """`given` holds the wishes by name; `other_names` are the host's other variables, searched for typos."""
    general = Report(list(known_problems))
    wishes = parse_wishes(given, general)
    check_names(other_names, wishes, general)
    system = check_system(facts, general)

    reports = {part: Report() for part in PARTS}
    choice = choose_cards(facts, wishes, require_driver, reports["cards"])
    amdgpu = plan_driver(facts, wishes, system, choice, reports["driver"])
    tuning = plan_tuning(facts, wishes, reports["tuning"])
    driver = current_driver(facts)
    ollama = plan_ollama(facts, wishes, choice.used, driver, reports["ollama"])

    uses_gpu = wishes.ollama_backend != "cpu"
    heeded = [part for part in PARTS if part in parts and (uses_gpu or part not in ("cards", "driver"))]
    problems = [problem for report in (general, *map(reports.__getitem__, heeded)) for problem in report.problems]
    warnings = [warning for report in (general, *map(reports.__getitem__, heeded)) for warning in report.warnings]
    if problems:
        return Decision(None, problems, [])
    serving = f"Ollama {ollama['version']} | {ollama['backend']}" if ollama else "no Ollama plan"
    plan = {
        "summary": f"{describe(choice.used) or 'no cards'} | driver {driver.label} | {serving}",
        "parts": list(parts),
        "cards": _cards_part(choice),
        "amdgpu": amdgpu if uses_gpu else None,
        "tuning": tuning,
        "ollama": ollama,
        "verify": _verify_part(wishes),
        "package_lock_seconds": wishes.gfx_package_lock_seconds,
        "warnings": warnings,
    }
    return Decision(plan, [], warnings)
