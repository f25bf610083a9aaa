"""A world's model card, from its manifest."""

import re
from typing import Any

CARD_FILE = "README.md"

_CARD = """\
---
library_name: neural-doom
pipeline_tag: reinforcement-learning
tags: [world-model, diffusion, vizdoom]
---

# World: {scenario.name}

{what} \
Load it with `gym.make("neural_doom_env:NeuralDoom-v0", checkpoint=...)`, from this \
folder or as `hf://user/repo`.

| | |
|---|---|
| Hash | `{manifest.world_hash}` |
| Actions | {actions} |
| Variables | {variables} |
| Reward | {reward} |
| Real steps | {manifest.provenance.real_steps:,} |
| Parameters | {parameters} |
| Trained on | {manifest.provenance.hardware} |

These commands make a world like it. Any config, WAD or policy that they name without a folder \
is its maker's own, and goes in the working directory.

{fence}bash
{commands}
{fence}

It knows only what its recording shows. `neural-doom evaluate` and `neural-doom transfer` measure \
it, and `neural-doom info` prints any scores that `--save-scores` has kept.

It has learned the art of {wads}, whose licences apply.
"""


def model_card(manifest: Any, parameters: dict[str, int]) -> str:
    """Of a pixels world; or of a script, which has no `parameters` to speak of."""
    scenario, commands = manifest.scenario, "\n".join(manifest.provenance.commands)
    size = f"{scenario.width}x{scenario.height}"
    doom = f"A learned Doom, at {size} and {scenario.frame_skip} tics a step."
    source = (
        " It has learned from no telemetry." if parameters else " It is a script over the base."
    )
    return _CARD.format(
        what=(doom if scenario.is_doom else f"A learned game, at {size}.") + source,
        manifest=manifest,
        scenario=scenario,
        actions=", ".join("+".join(action).lower() or "wait" for action in scenario.actions),
        variables=", ".join(scenario.variables) or "None",
        reward="The scenario's formula" if scenario.has_formula else "Learned, as is the goal",
        parameters=", ".join(
            f"{role.replace('_', ' ')} {count / 1e6:.2f}M" for role, count in parameters.items()
        )
        or "The base's",
        commands=commands,
        fence=max(["``", *re.findall("`+", commands)], key=len) + "`",  # which no name can close
        wads=" and ".join(manifest.wads) or "its game",
    )
