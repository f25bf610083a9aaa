"""Each command's result, printed for people, from its pipeline's result and settings."""

import shlex
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from neural_doom_env.reports.tables import cell, fidelity_tables, verdict_tables


def transfer(result: Any, settings: Any) -> None:
    from neural_doom_env.evaluation.transfer_result import AGENT_NAMES

    def row(name: str, scores: dict[str, Any]) -> list[Any]:
        games = (scores["neural"], scores["real"])
        figures = (" / ".join(map(column, games)) for column in columns.values())
        return [name, *_returns(scores), *figures]

    every = [
        x
        for own in (*result.references.values(), *(x.scores for x in result.agents))
        for x in own.values()
    ]
    columns: dict[str, Any] = {}
    if any(x.kills.mean for x in every):
        columns["kills per 100 steps"] = lambda x: f"{x.kills_per_100_steps:.1f}"
    if columns and any(x.goals and x.goals.mean for x in every):
        columns["goal reached"] = lambda x: f"{x.goals.mean:.0%}" if x.goals else ""

    rows = [row(name, scores) for name, scores in result.references.items()]
    for game, name in AGENT_NAMES.items():
        agents = [agent for agent in result.agents if agent.trained_in == game]
        rows += [row(f"{name}, seed {agent.seed}", agent.scores) for agent in agents]
        if len(agents) > 1:
            means = (result.episode_return(game, played) for played in ("neural", "real"))
            rows.append([f"{name}, {len(agents)} seeds", *means, *[""] * len(columns)])
    _table(
        ["player", "dream return", "real return", *(f"{x}, dream / real" for x in columns)], rows
    )
    print(f"± is a 95% confidence interval, over {settings.episodes} episodes or over the seeds.")
    if settings.agent and (view := result.agents[0].view):
        print(f"The agent was shown {_view(view)}.")
    if (share := result.transfer()) is not None:
        print(f"Transfer: {share:.0%} of real training's gain over random.")
    paired = ", paired.png, paired.mp4" * settings.paired
    print(f"Policies, result.json, curve.png{paired} and agent.mp4 are in {settings.out}")


def record(result: Any, settings: Any) -> None:
    print(f"{result['steps']:,} steps in {result['episodes']:,} episodes are in {settings.out}")


import_dataset = record


def train(result: Any, settings: Any) -> None:
    if not result["world"]:
        _hud(result)
        print(f"The autoencoder's curves and pictures are in {settings.out}")
        return
    if "verdict" in result:
        _verdict(result)
    print(f"The world is in {result['world']}")
    flags = ["--checkpoint", result["world"], "--out", f"{settings.out}-transfer"]
    print(f"Try it: neural-doom transfer {shlex.join(flags)}")


def evaluate(result: Any, settings: Any) -> None:
    _verdict(result)
    _fidelity(result)
    if "psnr" not in result:
        print("To measure its frames too, give it a --recording of its game.")
    print(f"result.json and report.html are in {settings.out}")


def improve(result: Any, settings: Any) -> None:
    _table(
        ["round", "real steps", "dream steps", "dream return", "real return"],
        (
            [number, f"{done.real_steps:,}", f"{done.dream_steps:,}", *_returns(done.scores)]
            for number, done in enumerate(result["rounds"], 1)
        ),
    )
    if result["base_real_steps"]:
        print(f"The world that it began with had {result['base_real_steps']:,} real steps more.")
    print(
        f"Scoring took {sum(done.scoring_steps for done in result['rounds']):,} real steps, apart."
    )
    last = settings.out / f"round-{settings.rounds}"
    print(f"The world is {last / 'train' / 'world'}")
    print(f"The agent is {last / 'agent' / 'policy.safetensors'}")


def base(result: Any, settings: Any) -> None:
    words = {True: "passes", False: "FAILS", None: "unsure"}
    figures = ("neural", "real", "margin", "tolerance")
    rows = [
        [where, name, measure, *(f"{x[key]:.3g}" for key in figures), words[x["passes"]]]
        for where, players in result.get("players", {}).items()
        for name, checks in players.items()
        for measure, x in checks.items()
    ]
    if rows:
        _table(["on", "player", "of", "world", "real", "± their difference", "allowed", ""], rows)
        print(f"Median units apart, after a walk with no monsters: {result['walk']['median']:.1f}")
        print(f"Correlation of the blind players' lifetimes over maps: {result['correlation']:.2f}")
    for where, drawn in result.get("pictures", {}).items():
        measures = list(drawn["ways"]["real"])
        _table(
            [where, *measures],
            ([way, *(f"{x:.3g}" for x in own.values())] for way, own in drawn["ways"].items()),
        )
    for view, races in result.get("speed", {}).items():
        for where, x in races.items():
            speed, ratio = x["steps_per_second"], x["of_vizdoom"]["median"]
            print(
                f"On {where}: {speed:,.0f} {view}s a second, {ratio:.2f} times raw ViZDoom's steps."
            )
    print(f"The base is in {result['world']}")


def judge(result: Any, settings: Any) -> None:
    rows = (
        [name, *_returns(scores), _view(result["views"][name])]
        for name, scores in result["scores"].items()
    )
    _table(["policy", "dream return", "real return", "was shown"], rows)
    print(f"Spearman's rank correlation: {cell(result['rank_correlation']) or 'none, as all tie'}")
    print(f"result.json and judge.png are in {settings.out}")


def table(result: Any, settings: Any) -> None:
    def figure(row: dict[str, Any], game: str) -> str:
        return "{:.4g} ({:.4g} to {:.4g})".format(*(row[game + x] for x in ("", "_low", "_high")))

    games = ("dream", "real")
    _table(
        ["run", "agent", "seeds", *(f"{game} return" for game in games)],
        (
            [x["run"], x["agent"], x["seeds"], *(figure(x, g) for g in games)]
            for x in result["rows"]
        ),
    )
    print("Each is an interquartile mean over seeds, with its 95% bootstrap interval.")
    print(f"The plot is {settings.plot}" + f", and the table {settings.csv}" * bool(settings.csv))


def export(result: Any, settings: Any) -> None:
    print(f"{result['steps']:,} steps in {result['episodes']:,} episodes.")
    print(f"Load them with minari.load_dataset({result['dataset']!r})")


def ablate(result: Any, settings: Any) -> None:
    still = result["standing_still"]
    _table(
        ["PSNR", "next frame", "after 3 s", "at the end", "standing still, at the end"],
        (
            [
                name,
                v["next_frame"],
                v["after_3_seconds"],
                v["rollout"][-1],
                still.get(name, [None])[-1],
            ]
            for name, v in result["variants"].items()
        ),
    )
    print("The base has a context of {context} frames, and {steps} steps.".format(**result["base"]))
    print(f"result.json, drift.png and standing-still.png are in {settings.out}")


def play(result: Any, settings: Any) -> None:
    print(f"{result['frames']:,} frames, lately at {result['frames_per_second']:.1f} a second.")
    if settings.record:
        print(f"The video is {settings.record}")
    if settings.save_episodes:
        print(f"The real episodes are in {settings.save_episodes}")


def study(result: Any, settings: Any) -> None:
    judges = {f"{len(result['raters'])} rater(s)": "people", "a trained classifier": "classifier"}
    _table(
        ["judge", "clip", "answers", "picked the real clip", "95% interval", "over raters"],
        (
            [
                judge,
                f"{row['seconds']} s",
                row["answers"],
                f"{row['picked_real']:.0%}",
                "{:.0%} to {:.0%}".format(*row["interval"]),
                None if (margin := row["over_raters"].margin) is None else f"± {margin:.0%}",
            ]
            for judge, key in judges.items()
            for row in result[key] or ()
        ),
    )
    print("At 50%, a judge cannot tell the clips apart.")
    if not settings.answers:
        print(f"Send raters {settings.out / 'study.html'} alone, and score them with --answers.")


def _dry_run(result: Any) -> None:
    print(f"These are counts, not timings: of one CUDA step in {result['dtype']}, run on no GPU.")
    _table(
        ["envs", "launches", "GB moved", "GB held at the peak"],
        (
            [
                *(step["envs"], step["launches"]),
                *(step[name] / 1e9 for name in ("bytes_moved", "peak_bytes")),
            ]
            for step in result["steps"]
        ),
    )


def bench(result: Any, settings: Any) -> None:
    if settings.dry_run:
        _dry_run(result)
        return
    rows = []
    for game, runs in (
        ("neural", result["neural"]),
        ("neural, never waiting", result["never_waiting"]),
        ("neural, shared cores", result["beside_a_busy_process"]),
        ("ViZDoom", result["vizdoom"]),
    ):
        for run in runs:
            speed, memory = run["steps_per_second"], run.get("peak_memory_mb")
            path = "".join(f", {part}" for part in ("graph", "kernels") if run.get(f"cuda_{part}"))
            path += {"latent": ", latents", "state": ", states"}.get(run.get("obs_type"), "")
            path += f", {run['set_up']}" if "set_up" in run else ""
            ratio = run.get("of_vizdoom")
            rows.append(
                [
                    game + path,
                    run["envs"],
                    f"{speed:,.0f}",
                    ratio and "{median:.2f} ({low:.2f} to {high:.2f})".format(**ratio),
                    memory and f"{memory:,.0f}",
                    run.get("memory_growth_mb"),
                ]
            )
    _table(["game", "envs", "steps/s", "of ViZDoom's best", "peak MB", "MB gained"], rows)
    for run in result["beside_a_busy_process"]:
        share = run["share_of_quiet"]
        print(f"Beside one busy process, {run['envs']} envs keep {share:.0%} of their quiet speed.")
    if costs := result["costs"]:
        peak = costs["matmul_peak_flops"]
        _table(
            [
                f"a step, of {costs['envs']} envs",
                "operations",
                "MB",
                "MFLOP",
                "µs",
                "GFLOP/s",
                "of the peak",
            ],
            (
                [
                    name.replace("_", " "),
                    part["operations"],
                    part["bytes"] / 1e6,
                    part["flops"] / 1e6,
                    round(part["seconds"] * 1e6),
                    round((rate := part["flops"] / part["seconds"]) / 1e9),
                    f"{rate / peak:.0%}",
                ]
                for name, part in costs["parts"].items()
            ),
        )
        print(f"The matrix-multiply peak is {peak / 1e9:,.0f} GFLOP/s.")
    print(f"{result['hardware']}; {result['dtype']}; {result['denoising_steps']} denoising steps")
    if not result["vizdoom"]:
        print("ViZDoom was not timed: it is not installed, or has no env of its own for this game.")


def info(manifests: Any, settings: Any) -> None:
    manifests = [SimpleNamespace(**x) for x in manifests]
    fitness = {True: "fit", False: "not fit", None: "cannot tell"}
    rows = [
        [
            m.scenario.name,
            m.kind,
            m.world_hash,
            f"{m.scenario.width}x{m.scenario.height}",
            f"{m.provenance.real_steps:,}",
            fitness[m.scores["verdict"]["fit"]] if "verdict" in m.scores else "not tried",
        ]
        for m in manifests
    ]
    _table(["world", "kind", "hash", "screen", "real steps", "verdict"], rows)
    if settings.lists_all:
        return
    (manifest,) = manifests
    print(f"Made on {manifest.provenance.hardware}, by:", *manifest.provenance.commands, sep="\n  ")
    if scores := manifest.scores.get("verdict"):
        _verdict(scores)
    if scores := manifest.scores.get("transfer"):
        columns = ["trained_in", "seed", "neural_return", "real_return"]
        _table(
            ["PPO trained in", "seed", "dream return", "real return"],
            ([agent[name] for name in columns] for agent in scores["agents"]),
        )
        if scores["transfer"] is not None:
            print(f"Transfer: {scores['transfer']:.0%}")
    _hud(manifest.scores)
    _fidelity(manifest.scores.get("verdict", {}) | manifest.scores.get("evaluate", {}))


def _hud(scores: dict[str, Any]) -> None:
    if decoder := scores.get("decoder"):
        before, after = decoder["hud_psnr_before"], decoder["hud_psnr_after"]
        print(f"PSNR over the HUD: {before:.2f} before fine-tuning the decoder, {after:.2f} after")


def _view(view: dict[str, Any]) -> str:
    size = " at {1}x{0} RGB".format(*view["screen_size"]) if "screen_size" in view else ""
    return (
        view["obs_type"]
        + size
        + f", in stacks of {view['frame_stack']}" * (view["frame_stack"] > 1)
    )


def _returns(scores: dict[str, Any]) -> list[Any]:
    return [scores[game].episode_return for game in ("neural", "real")]


def _verdict(result: dict[str, Any]) -> None:
    print(*result["verdict"]["text"], sep="\n")
    for table in verdict_tables(result).values():
        _table(*table)


def _fidelity(result: dict[str, Any]) -> None:
    for table in fidelity_tables(result).values():
        _table(*table)
    for metric, reason in result.get("skipped", {}).items():
        print(f"{metric} is skipped: {reason}")


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    table.columns[0].no_wrap = True
    for row in rows:
        table.add_row(*map(cell, row))
    Console(markup=False, emoji=False).print(table)
