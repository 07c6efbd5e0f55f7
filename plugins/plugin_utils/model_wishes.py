"""The inventory variables about models."""

from __future__ import annotations

from dataclasses import dataclass

from ..module_utils.model_spec import ModelSpec
from . import model_values, values
from .wish import wish


@dataclass(frozen=True)
class ModelWishes:
    ollama_models: tuple[ModelSpec, ...] = wish(
        "ollama_models", [], model_values.model_list, "The host's models: names, or maps with `name` and more."
    )
    ollama_models_update: bool = wish(
        "ollama_models", False, values.boolean, "Whether to ask each model's source for a newer one."
    )
    ollama_models_prune: bool = wish(
        "ollama_models", False, values.boolean, "Whether to delete every model that `ollama_models` does not name."
    )
    ollama_models_mount: str | None = wish(
        "ollama_models",
        None,
        model_values.absolute_path,
        "A mount point that must hold the store. One in `/etc/fstab` is required without this.",
    )
    ollama_models_stall_seconds: int = wish(
        "ollama_models", 120, values.whole_number(1, 7200), "How long a transfer may stand still before a retry."
    )
    ollama_models_timeout: int = wish(
        "ollama_models", 43200, values.whole_number(5, 604800), "Seconds that all transfers and conversions may take."
    )
    ollama_huggingface_url: str = wish(
        "ollama_models", "https://huggingface.co", values.url, "The hub that `huggingface` entries come from."
    )
    ollama_huggingface_token: str | None = wish(
        "ollama_models", None, model_values.token, "A token for that hub's gated and private repositories."
    )
    verify_model: str = wish(
        "verify",
        "auto",
        model_values.model_choice,
        "The model that the proof loads and times, or `none`. `auto` is the one kept loaded, else the largest.",
    )
