"""A verdict in words: what it is, the fault that matters most, and what can mend that."""

import shlex

from neural_doom_env.evaluation.verdict import BLIND, OBJECTS, Check, Verdict
from neural_doom_env.evaluation.visibility import SCENE
from neural_doom_env.manifest import Manifest
from neural_doom_env.worlds.finding import OnBase

HEADLINES = {
    True: "This world is fit to train in.",
    False: "This world is not fit to train in.",
    None: "Cannot tell whether this world is fit to train in.",
}
NO_TWIN = "It has no real game to be compared with: import its dataset again, with --env."


def explain(
    verdict: Verdict, world: Manifest | OnBase, checkpoint: str, agents: dict[str, str]
) -> list[str]:
    """`agents` are the players that `improve` can start from, as its --agent."""
    if faults := verdict.faults:
        return [_fault(faults[0]), _advice(faults[0], world, checkpoint, agents)]
    if verdict.fit:
        return ["Every player fares as in the real game, and its frames show what real ones do."]
    if not verdict.players_differ:
        return [
            "No player surely scores more than another in the real game, so nothing was tested.",
            "Give it more --minutes and --learn-steps, or put a stronger agent in its folder, as "
            "agent.safetensors.",
        ]
    undecided = (x for x in verdict.open_checks if x.must_pass)
    check = max(undecided, key=lambda x: x.excess + x.margin / max(x.tolerance, 1e-9))
    return [
        f"The most doubtful check is too close to call. {_fault(check)}",
        "Run the same command with more --minutes.",
    ]


def goal_note(world: Manifest | OnBase) -> str | None:
    """If no episode that it learned from reached the game's goal."""
    scenario = world.scenario
    surely_has_one = scenario.has_formula and (scenario.is_level or scenario.kill_ends)
    if world.scores.get("recording", {}).get("goals") != 0:
        return None
    if scenario.has_formula and not surely_has_one:
        return None
    if isinstance(world, OnBase) and not world.provenance.sources:
        return None  # its explorer has been everywhere, so there may well be none
    doubt = "" if surely_has_one else ", if it has one"
    return (
        f"Its recording never reached the game's goal{doubt}, so this world cannot teach an agent "
        "to. Record play that does: a longer --learn-steps, or `play --save-episodes`."
    )


def _fault(check: Check) -> str:
    if check.group == "pictures":
        pooled = {SCENE: "what changes in the picture", OBJECTS: "objects' contrast"}
        shown = pooled.get(check.subject, f"each {check.subject}'s contrast")
        return f"Its frames show {check.neural:.0%} of {shown}, and an agent needs half."
    who = f"The {check.subject}" if check.must_pass else f'The script "{check.subject}"'
    figure = f"{check.neural:.4g}"
    amounts = {"return": f"a return of {figure}", "length": f"episodes of {figure} steps"}
    return (
        f"{who} {'get' if check.subject == BLIND else 'gets'} "
        f"{amounts.get(check.measure, f'{figure} {check.measure}')} in the world, and "
        f"{check.real:.4g} in the real game. That is {abs(check.neural - check.real):.3g} ± "
        f"{check.margin:.2g} off, and the tolerance is {check.tolerance:.3g}."
    )


def _advice(check: Check, world: Manifest | OnBase, checkpoint: str, agents: dict[str, str]) -> str:
    if isinstance(world, OnBase) and check.group == "pictures":
        return "No script can mend the base's pictures. `train --kind pixels` learns a game's own."
    if isinstance(world, OnBase) and not agents.get(check.subject):
        more = "with more --real-steps and --dynamics-steps" if world.script else "of its config"
        return f"Learn a script {more}: `neural-doom train --scenario`."
    if any("--preset debug" in command for command in world.provenance.commands[-1:]):
        return "It was trained with --preset debug, which only tries the pipeline: leave that out."
    if check.group == "pictures":
        return "Train its pictures longer, with --autoencoder-steps and --student-steps."
    base = f"--checkpoint {shlex.quote(checkpoint)}"
    if agent := agents.get(check.subject):
        return (
            "Record that agent in the real game, and train the world further on its play: "
            f"`neural-doom improve {base} --agent {shlex.quote(agent)}`"
        )
    player = " --policy scripted --learn-steps 0" * world.scenario.is_doom
    return (
        f"Record more varied play, with `neural-doom record {base}{player} --seed 1 --out "
        "runs/more`, and give `train --recording` both that and its first recording."
    )
