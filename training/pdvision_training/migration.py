"""Turns a checkpoint of format 1 or 2 into one of format 3.

Formats 1 and 3 keep the optimiser's state as one stack for all tensors of a shape. Format 2 kept torch's own state, by
the parameters' numbers. Neither older format has the scores of the starting and of the best weights, so a run that
resumes one starts its comparison there. The earliest checkpoints of format 1 list no earlier stages.
"""

from typing import Any

import torch
from pydantic import TypeAdapter

from pdvision_training.models import build_model
from pdvision_training.optimisers import grouped_by_shape, stacked
from pdvision_training.recipe import AnyRecipe


def _optimiser(groups: list[dict[str, Any]], steps: int, usual_norm: float) -> dict[str, Any]:
    whole_groups = [
        {"mean": group["mean"], "square": group["square"]}
        | {key: group.get(key, []) for key in ("bases", "covariances")}
        for group in groups
    ]
    return {"steps": steps, "used_gradients": steps, "usual_norm": usual_norm, "groups": whole_groups}


def _stacked_adam_state(state: dict[int, Any], recipe: AnyRecipe) -> list[dict[str, Any]]:
    with torch.random.fork_rng(devices=[]):
        groups = grouped_by_shape(build_model(recipe).parameters())
    entries = iter(state[number] for number in sorted(state))
    stacks = []
    for group in groups:
        own = [next(entries) for _ in group]
        mean = stacked([entry["exp_avg"] for entry in own])
        square = stacked([entry["exp_avg_sq"] for entry in own])
        stacks.append({"mean": mean, "square": square})
    return stacks


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    old = stored["optimiser"]
    has_state = bool(old.get("steps"))  # Not if the run has not begun, or uses SGD.
    migrated = stored | {"optimiser": _optimiser(old["groups"], old["steps"], old["norm"]) if has_state else {}}
    if stored.get("earlier_minutes") and not stored.get("earlier_stages"):
        what = "earlier runs, of which only the time was kept"
        migrated["earlier_stages"] = [{"what": what, "minutes": round(stored["earlier_minutes"], 1)}]
    return migrated


def _from_format_2(stored: dict[str, Any]) -> dict[str, Any]:
    state = stored["optimiser"].get("state")
    if not state:
        return stored | {"optimiser": {}}
    recipe: AnyRecipe = TypeAdapter(AnyRecipe).validate_python(stored["recipe"])
    if recipe.training.optimiser == "adam":
        groups = _stacked_adam_state(state, recipe)
    else:
        groups = [state[number] for number in sorted(state)]
    return stored | {"optimiser": _optimiser(groups, int(state[0]["step"]), stored["optimiser"]["usual_norm"])}


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a checkpoint as format 3 has it."""
    if stored["format"] == 1:
        return _from_format_1(stored) | {"format": 3}
    if stored["format"] == 2:
        return _from_format_2(stored) | {"format": 3}
    return stored
