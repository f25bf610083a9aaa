"""The one training loop. A stage brings a network, its batches and its loss."""

import contextlib
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from diffusers.training_utils import EMAModel
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from neural_doom_env.model.presets import Schedule
from neural_doom_env.pictures import write_picture
from neural_doom_env.progress import progress
from neural_doom_env.runs import load_state, save_state
from neural_doom_env.training.muon import Muon

_SAVE_SECONDS = 30
_LOG_STEPS = 25
_VALIDATIONS = 10
_VALIDATION_BATCHES = 8
_AVERAGING = 0.995


class Stage(nn.Module):
    """Its parameters are the ones to train; `forward(batch)` gives "loss" and other figures."""

    name: str

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Any:
        raise NotImplementedError

    def sample_frames(self) -> np.ndarray | None:
        """A picture [H, W, 3] of how well it works on validation episodes."""
        return None


def fit(
    stage: Stage,
    schedule: Schedule,
    run: Path,
    seed: int,
    accelerator: Accelerator,
    accumulate: int = 1,
) -> None:
    """Train `stage`, or carry on, and leave it holding its averaged weights.

    All of a step's randomness comes from (seed, step), so a resumed run equals an unbroken one.
    A batch is shared between the processes, and each takes its share in `accumulate` parts. Only
    the first process writes.
    """
    folder, first = run / stage.name, accelerator.is_main_process
    size = -(-schedule.batch_size // (accelerator.num_processes * accumulate))
    folder.mkdir(exist_ok=True)
    stage.to(accelerator.device)
    optimizer = _optimizer(stage, schedule)
    average = EMAModel(stage.parameters(), decay=_AVERAGING)
    parts: dict[str, Any] = {"model": stage, "optimizer": optimizer, "average": average}
    done = 0
    if state := load_state(folder / "state.pt"):
        done = state["step"]
        for name, part in parts.items():
            part.load_state_dict(state[name])
        average.to(accelerator.device)
    model, stepper = accelerator.prepare(stage, optimizer)

    saved = time.monotonic()
    with (
        SummaryWriter(str(folder), purge_step=done + 1)
        if first
        else contextlib.nullcontext() as board,
        progress(stage.name, schedule.steps) as report,
    ):
        for step in range(done + 1, schedule.steps + 1):
            rng = np.random.default_rng((seed, step, accelerator.process_index))
            torch.manual_seed(rng.integers(2**62))
            for group in optimizer.param_groups if schedule.optimizer == "muon" else ():
                group["lr"] = schedule.learning_rate * _rate(step, schedule.steps)
            for parts_left in reversed(range(accumulate)):
                batch = send_to_device(stage.batch(size, rng, validation=False), accelerator.device)
                with accelerator.no_sync(model) if parts_left else contextlib.nullcontext():
                    figures = model.train()(batch)
                    loss = figures["loss"].item()
                    if not np.isfinite(loss):
                        raise FloatingPointError(f"the {stage.name} loss is {loss} at step {step}")
                    accelerator.backward(figures["loss"] / accumulate)
            if not accelerator.clip_grad_norm_(model.parameters(), 1.0).isfinite():
                raise FloatingPointError(f"the {stage.name} gradient is not finite at step {step}")
            stepper.step()
            stepper.zero_grad()
            average.step(stage.parameters())

            if not board:
                continue
            report(step, f"loss {loss:.4f}")
            last = step == schedule.steps
            if step % _LOG_STEPS == 0:
                for name, value in figures.items():
                    board.add_scalar(f"train/{name}", value.item(), step)
            if last or step % max(schedule.steps // _VALIDATIONS, _LOG_STEPS) == 0:
                average.store(stage.parameters())
                average.copy_to(stage.parameters())
                _validate(stage, size, accelerator.device, board, folder, step)
                average.restore(stage.parameters())
            if last or time.monotonic() - saved > _SAVE_SECONDS:
                states = {name: part.state_dict() for name, part in parts.items()}
                save_state(folder / "state.pt", {"step": step, **states})
                saved = time.monotonic()
    accelerator.wait_for_everyone()
    average.copy_to(stage.parameters())
    stage.eval()
    accelerator.free_memory()


def _optimizer(stage: Stage, schedule: Schedule) -> torch.optim.Optimizer:
    if schedule.optimizer == "adafactor":
        rate, decay = schedule.learning_rate, schedule.weight_decay
        return torch.optim.Adafactor(stage.parameters(), rate, weight_decay=decay)
    return Muon(stage, schedule.learning_rate, schedule.weight_decay)


def _rate(step: int, steps: int) -> float:
    """A short warm-up, a plateau, and a straight fall over the second half."""
    return min(step / min(100, steps / 10), 1.0, 2 * (steps + 1 - step) / steps)


@torch.no_grad()
def _validate(
    stage: Stage, size: int, device: torch.device, board: SummaryWriter, folder: Path, step: int
) -> None:
    rng = np.random.default_rng(0)  # the same batches and noise every time
    torch.manual_seed(0)
    stage.eval()
    results: list[dict[str, Tensor]] = [
        stage(send_to_device(stage.batch(size, rng, validation=True), device))
        for _ in range(_VALIDATION_BATCHES)
    ]
    for name in results[0]:
        board.add_scalar(f"validation/{name}", np.mean([r[name].item() for r in results]), step)
    if (picture := stage.sample_frames()) is not None:
        board.add_image("samples", picture, step, dataformats="HWC")
        write_picture(folder / "samples.png", picture)
    board.flush()
