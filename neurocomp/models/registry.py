"""The models that a graph can name."""

from __future__ import annotations

from typing import TypeVar

from neurocomp.base.errors import InputError
from neurocomp.ir.model import Model

MODELS: dict[str, type[Model]] = {}
ModelClass = TypeVar("ModelClass", bound=type[Model])


def register(model: ModelClass) -> ModelClass:
    """Makes `model=<its name>` valid in graphs. Running the same definition again replaces it."""
    taken = MODELS.get(model.name, model)
    if taken.__module__ != model.__module__:
        raise InputError(f"the model name {model.name!r} is taken by {taken.__module__}")
    MODELS[model.name] = model
    return model


def is_built_in(name: str) -> bool:
    return name in MODELS and MODELS[name].__module__.startswith("neurocomp.")
