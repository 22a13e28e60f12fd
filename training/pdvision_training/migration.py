"""Turns a checkpoint of format 1 into one of format 2.

Format 1 kept the state of SOAP and of Adam alike, as one stack for all tensors of a shape. Format 2 keeps torch's own
state, by the parameters' numbers. And the earliest checkpoints of format 1 list no earlier stages.
"""

from typing import Any

import torch
from pydantic import TypeAdapter

from pdvision_training.models import build_model
from pdvision_training.optimisers import grouped_by_shape
from pdvision_training.recipe import AnyRecipe


def _soap_state(stacks: list[dict[str, Any]], steps: int) -> dict[int, Any]:
    state = {}
    first = 0
    for stack in stacks:
        state[first] = stack | {"step": steps}
        first += len(stack["mean"])
    return state


def _adam_state(stacks: list[dict[str, Any]], steps: int, recipe: AnyRecipe) -> dict[int, Any]:
    # The stacks have flattened the filters, so only the model knows their shapes.
    with torch.random.fork_rng(devices=[]):
        groups = grouped_by_shape(build_model(recipe).parameters())
    entries = []
    for group, stack in zip(groups, stacks, strict=True):
        for parameter, mean, square in zip(group, stack["mean"], stack["square"], strict=True):
            moments = {"exp_avg": mean.reshape(parameter.shape), "exp_avg_sq": square.reshape(parameter.shape)}
            entries.append(moments | {"step": torch.tensor(float(steps))})
    return dict(enumerate(entries))


def _optimiser(old: dict[str, Any], recipe: AnyRecipe) -> dict[str, Any]:
    if not old.get("steps"):  # It has not begun, or is SGD, which has no state.
        return {}
    if recipe.training.optimiser == "adam":
        state = _adam_state(old["groups"], old["steps"], recipe)
    else:
        state = _soap_state(old["groups"], old["steps"])
    return {"usual_norm": old["norm"], "state": state}


def from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a checkpoint of format 1 as format 2 has it."""
    recipe: AnyRecipe = TypeAdapter(AnyRecipe).validate_python(stored["recipe"])
    migrated = stored | {"format": 2, "optimiser": _optimiser(stored["optimiser"], recipe)}
    if stored.get("earlier_minutes") and not stored.get("earlier_stages"):
        what = "earlier runs, of which only the time was kept"
        migrated["earlier_stages"] = [{"what": what, "minutes": round(stored["earlier_minutes"], 1)}]
    return migrated
