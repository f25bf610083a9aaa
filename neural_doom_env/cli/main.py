"""Parse the command line, run one pipeline, and print its result."""

import dataclasses
import importlib
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from neural_doom_env.cli.failures import explain, tidy_stops
from neural_doom_env.errors import UserError

# Each is a function in pipelines/ with a settings class, and a printer in cli/report.py.
COMMANDS = {
    "transfer": "Train PPO inside the world, then score it in real Doom",
    "record": "Train a PPO agent in ViZDoom or another game, and record all that it plays",
    "import": "Turn a Minari dataset into a recording",
    "train": "Learn a scenario's script, or train a world on recordings",
    "base": "Learn the dynamics of any map, and compare them with real Doom",
    "evaluate": "Say whether a world is fit to train in, and measure its frames",
    "improve": "Rounds of collect, fit and dream, on a budget of real steps",
    "judge": "Score policies of many skills in both games, and compare their ranks",
    "table": "Join runs of transfer into one table and plot",
    "ablate": "Run the paper's four ablations at a small size",
    "play": "Play a world in a window",
    "study": "Build a real-or-neural clip study, or score its answers",
    "export": "Export recordings to Minari",
    "bench": "Measure steps per second and memory, beside ViZDoom",
    "info": "List the shipped worlds, or show one's provenance and scores",
}
_PYTHON_NAMES = {"import": "import_dataset"}
_WITH_KIND = ("transfer", "evaluate", "judge", "play", "study", "bench", "info")


def main(arguments: Sequence[str] | None = None) -> int:
    command, *flags = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help"):
        print(_usage())
        return 0
    try:
        if command not in COMMANDS:
            raise UserError(f"unknown command {command!r}; choose from {', '.join(COMMANDS)}")
        with tidy_stops():
            return _run(command, flags)
    except (Exception, KeyboardInterrupt) as error:
        if (failure := explain(error)) is None:
            raise
        print(f"neural-doom: {failure.message}", file=sys.stderr)
        return failure.status


def _usage() -> str:
    rows = "\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items())
    return f"usage: neural-doom COMMAND [flags]\n\n{rows}\n\nEach command has its own --help."


def _run(command: str, flags: list[str]) -> int:
    # Imported on demand, so that a command loads only the libraries that it uses.
    from neural_doom_env.cli import report
    from neural_doom_env.support.hardware import keep_freed_memory
    from neural_doom_env.support.storage import to_json

    name = _PYTHON_NAMES.get(command, command)
    pipeline = importlib.import_module(f"neural_doom_env.pipelines.{name}")
    kind = getattr(pipeline, f"{name.title().replace('_', '')}Settings")
    warnings.formatwarning = lambda message, *_, **__: f"neural-doom: warning: {message}\n"
    settings, as_json = _parse(kind, command, flags)
    if command != "bench":  # which times the env as a user's own program would get it
        keep_freed_memory()
    result = getattr(pipeline, name)(settings)
    if command in ("train", "transfer") and os.environ.get("RANK", "0") != "0":
        return 0  # under torchrun, one speaks
    if as_json:
        sys.stdout.write(to_json(result).decode())
    else:
        getattr(report, name)(result, settings)
    sys.stdout.flush()  # while a full disk can still be explained
    return int(command == "evaluate" and not result["fit"])


def _parse(kind: type, command: str, flags: list[str]) -> tuple[Any, bool]:
    """The settings, and whether --json was given."""
    import tyro

    json = Annotated[bool, tyro.conf.arg(help="Print the result as JSON.")]
    more: list[Any] = [("json", json, False)]
    if command in _WITH_KIND:
        which = tyro.conf.arg(help="Which shipped world of the scenario: `mapped` by default.")
        more.append(("kind", Annotated[Literal["mapped", "pixels"] | None, which], None))
    # Settings that inherit their flags list them by those groups.
    groups = {
        x.__name__.removesuffix("Flags").lower(): x for x in kind.__bases__ if x is not object
    }
    # The settings check themselves afterwards, so that tyro does not reword their messages.
    unchecked = dataclasses.make_dataclass(
        kind.__name__,
        [*groups.items(), *more],
        bases=() if groups else (kind,),
        namespace={"__post_init__": lambda self: None},
        frozen=True,
    )
    parsed: Any = tyro.cli(
        unchecked,
        args=flags,
        prog=f"neural-doom {command}",
        description=" ".join(str(kind.__doc__).split()),
        config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone, tyro.conf.OmitArgPrefixes),
    )
    values = dataclasses.asdict(parsed)
    for group in groups:
        values |= values.pop(group)
    as_json = values.pop("json")
    for name in ("env", "scenario"):
        _import_package_of(values, name)
    if command in _WITH_KIND:
        from neural_doom_env.manifest import checkpoint_of

        world = (values["scenario"], values["checkpoint"], values.pop("kind"))
        values["checkpoint"] = checkpoint_of(*world)
    return kind(**values), as_json


def _import_package_of(values: dict[str, Any], name: str) -> None:
    """PACKAGE:ID, as Gymnasium reads it."""
    if found := re.fullmatch(r"([\w.]{2,}):([\w./-]+)", values.get(name) or ""):
        try:
            importlib.import_module(found[1])
        except ImportError as error:
            raise UserError(f"cannot import {found[1]}: {error}") from None
        values[name] = found[2] if name == "scenario" else values[name]
