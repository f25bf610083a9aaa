"""`play`, with posted key events, and with real ones in a real window where there is Xvfb."""

import json
import os
import shutil
import subprocess
import sys

import imageio.v2 as imageio
import pygame
import pytest

from neural_doom_env.cli.main import main
from neural_doom_env.data.recording import Recording
from neural_doom_env.pipelines.play import PlaySettings, Seat, play
from neural_doom_env.reports.window import Window
from neural_doom_env.scenario import get_scenario

DOWN, UP = pygame.KEYDOWN, pygame.KEYUP


def test_keys_reach_both_games_and_the_video_has_every_frame(level_world, tmp_path, monkeypatch):
    script = [
        ([(DOWN, pygame.K_w), (DOWN, pygame.K_LEFT)], ("MOVE_FORWARD", "TURN_LEFT")),
        ([(DOWN, pygame.K_LALT)], ("MOVE_FORWARD", "MOVE_LEFT")),
        ([(UP, pygame.K_LALT), (UP, pygame.K_w), (UP, pygame.K_LEFT)], ()),
        ([(DOWN, pygame.K_SPACE), (UP, pygame.K_SPACE)], ("USE",)),  # a tap within one step
        ([(DOWN, pygame.K_LCTRL)], ("ATTACK",)),
        *[([], ("ATTACK",))] * 3,
        ([(DOWN, pygame.K_ESCAPE)], ("ATTACK",)),
    ]
    events, show, step, taken = iter(script), Window.show, Seat.step, []

    def show_and_press(window, frame):
        show(window, frame)
        for kind, key in next(events)[0]:
            pygame.event.post(pygame.event.Event(kind, key=key))

    monkeypatch.setattr(Window, "show", show_and_press)
    monkeypatch.setattr(
        Seat, "step", lambda seat, action: taken.append(action) or step(seat, action)
    )
    result = play(PlaySettings(None, str(level_world), True, tmp_path / "game.mp4", device="cpu"))
    wanted = [get_scenario("freedoom_e1m1").action(*buttons) for _, buttons in script for _ in "nr"]
    assert taken[-len(wanted) :] == wanted and result["games"]["real"]["ammo"] < 50
    with imageio.get_reader(tmp_path / "game.mp4") as video:
        assert (video.count_frames(), video.get_meta_data()["fps"]) == (len(script), 8.75)
        assert video.get_meta_data()["size"] == (1280, 480)


def test_the_window_waits_out_each_step(monkeypatch, keep):
    clock = [100.0]
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    monkeypatch.setattr("time.sleep", lambda seconds: clock.append(clock.pop() + seconds))
    window = keep(Window(8.75))
    for _ in range(36):
        window.show(pygame.surfarray.array3d(pygame.Surface((4, 4))))
        clock[0] += 0.03  # a step's work
    assert clock[0] == pytest.approx(104.03)


def test_without_a_display_it_says_what_to_do(monkeypatch, capsys):
    monkeypatch.setattr(Window, "is_visible", lambda self: False)
    monkeypatch.delenv("SDL_VIDEODRIVER")
    assert main(["play"]) == 2 and "ssh -X" in capsys.readouterr().err


@pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb, xdotool"
)
def test_real_keys_in_a_real_window():
    environment = {name: value for name, value in os.environ.items() if name != "SDL_VIDEODRIVER"}
    piped = {"stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["Xvfb", "-displayfd", "1", "-screen", "0", "1280x480x24"], **piped) as x:
        try:
            environment["DISPLAY"] = f":{x.stdout.readline().strip()}"
            command = [sys.executable, "-m", "neural_doom_env", "play", "--compare", "--json"]
            with subprocess.Popen(command, env=environment, **piped) as game:
                try:
                    keys = "windowfocus --sync sleep 1 keydown ctrl sleep 4 keyup ctrl key Escape"
                    search = [
                        "xdotool",
                        "search",
                        "--sync",
                        "--onlyvisible",
                        "--class",
                        ".",
                    ]
                    subprocess.run([*search, *keys.split()], env=environment, timeout=120)
                    games = json.loads(game.communicate(timeout=60)[0])["games"]
                finally:
                    game.kill()
        finally:
            x.terminate()
    assert games["neural"]["ammo"] < 26 and games["real"]["ammo"] < 26


@pytest.mark.parametrize("agent", [None, "best"])
def test_play_in_real_doom_is_recorded_over_two_sittings(agent, tmp_path, monkeypatch):
    def sitting():
        keys = iter([pygame.K_f, *[pygame.K_F1] * 4, pygame.K_ESCAPE])
        monkeypatch.setattr(
            Window, "show", lambda *_: pygame.event.post(pygame.event.Event(DOWN, key=next(keys)))
        )
        return play(PlaySettings(None if agent else "basic", agent=agent, save_episodes=tmp_path))

    assert list(sitting()["games"]) == ["real"] and sitting()["frames"] == 6
    first, second = Recording([tmp_path]).episodes
    assert first.header.seed != second.header.seed and len(first.frames()) == 7
    assert first.header.policy == ("agent" if agent else "person")
    assert agent or first.array("actions").tolist() == [1] * 6
