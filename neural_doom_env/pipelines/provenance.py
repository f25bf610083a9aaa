"""The real steps behind a world, and commands that make it again."""

import shlex
from collections.abc import Sequence

from neural_doom_env.data.recording import Recording
from neural_doom_env.manifest import Provenance, Source

NO_PROVENANCE = Provenance(0, (), {}, "")


def extend(
    base: Provenance, recording: Recording, train_command: str
) -> tuple[int, tuple[str, ...], tuple[Source, ...]]:
    """The real steps, commands and sources of a world that is trained on from `base`.

    Each command gets a folder of its own, and names those of the commands before it.
    """
    steps, commands, sources = base.real_steps, list(base.commands), list(base.sources)
    earlier_world, folders = last_world(base.commands) if base.commands else "", []
    for part in recording.parts:
        known = [each for each in sources if part.digest(each.episodes) == each.digest]
        source = max(known, key=lambda each: each.episodes, default=None)
        counted = source.episodes if source else 0
        steps += sum(episode.header.steps for episode in part.episodes[counted:])
        folder = source.folder if source else next_folder(commands, "recording")
        if not source:
            commands.append(_recording_into(part.command, folder, earlier_world))
        if counted < len(part.episodes):
            sources.append(Source(part.digest(), len(part.episodes), folder))
        folders.append(folder)
    if base.commands:
        train_command = with_flag(train_command, "--base-world", earlier_world)
    out = next_folder(commands, "train")
    commands.append(f"{train_command} --recording {' '.join(folders)} --out {out}")
    return steps, tuple(commands), tuple(sources)


def next_folder(commands: Sequence[str], kind: str) -> str:
    return f"runs/{len(commands) + 1}-{kind}"


def last_world(commands: Sequence[str]) -> str:
    """Where the last of a world's commands leaves it."""
    command = commands[-1]
    folder = _value(command, "--out") or "runs/train"
    if rounds := _value(command, "--rounds"):  # of `improve`
        return f"{folder}/round-{rounds}/train"
    return folder


def with_flag(command: str, flag: str, value: str) -> str:
    words = _words(command)
    if flag not in words[:-1]:
        return shlex.join([*words, flag, value])
    words[words.index(flag) + 1] = value
    return shlex.join(words)


def _recording_into(command: str, folder: str, world: str) -> str:
    if world and _value(command, "--checkpoint"):
        command = with_flag(command, "--checkpoint", world)
    return with_flag(
        command, "--save-episodes" if _value(command, "--save-episodes") else "--out", folder
    )


def _value(command: str, flag: str) -> str | None:
    words = _words(command)
    return words[words.index(flag) + 1] if flag in words[:-1] else None


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:  # an earlier release did not quote a name such as ada's.wad
        return command.split()
