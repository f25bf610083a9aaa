"""The one training loop. A stage brings a network, its batches and its loss."""

import contextlib
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from accelerate.utils import send_to_device
from diffusers.training_utils import EMAModel
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from neural_doom_env.reports.pictures import write_picture
from neural_doom_env.support.progress import progress
from neural_doom_env.support.runs import load_state, save_state
from neural_doom_env.training.muon import Muon
from neural_doom_env.training.prefetch import fetched
from neural_doom_env.training.presets import Schedule
from neural_doom_env.training.replayed import Replayed

_SAVE_SECONDS = 30
_CHEAP_SAVE_SECONDS = 1.5  # a dearer save comes as much less often, so that saving takes 5%
_BATCHES_AHEAD = 4
_LOG_STEPS = 25
_VALIDATIONS = 10
_VALIDATION_BATCHES = 8
_AVERAGING = 0.995
_RMS_FLOOR = 1024.0
_MOST_REPLAYED = 10**8  # parameters. With more, launches are no cost, and memory is


class Stage(nn.Module):
    """Its parameters are the ones to train; `forward(batch)` gives "loss" and other figures.

    On a GPU, every batch must have the same shapes, and `forward` must never wait for a number.
    """

    name: str

    def batch(self, size: int, rng: np.random.Generator, validation: bool) -> Any:
        """From `rng` alone: a training batch may be made early, in another thread."""
        raise NotImplementedError

    def sample_frames(self) -> np.ndarray | None:
        """A picture [H, W, 3] of how well it works on validation episodes."""
        return None


def new_accelerator(**settings: Any) -> Accelerator:
    """Accelerate would keep an earlier training's precision, for the whole process."""
    AcceleratorState._reset_state()
    return Accelerator(**settings)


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
    folder, first, device = run / stage.name, accelerator.is_main_process, accelerator.device
    is_cuda, unchecked = device.type == "cuda", list[Tensor]()
    size = -(-schedule.batch_size // (accelerator.num_processes * accumulate))
    folder.mkdir(exist_ok=True)
    stage.to(device)
    optimizer = _optimizer(stage, schedule)
    average = EMAModel(stage.parameters(), decay=_AVERAGING, foreach=is_cuda)
    parts: dict[str, Any] = {"model": stage, "optimizer": optimizer, "average": average}
    done = 0
    if state := load_state(folder / "state.pt"):
        done = state["step"]
        for name, part in parts.items():
            part.load_state_dict(state[name])
        average.to(device)
    narrow = [name for name, x in stage.named_buffers() if x.dtype == torch.int16]
    _retype(stage, narrow, torch.int32)  # neither NCCL nor Gloo can send int16
    model, stepper = accelerator.prepare(stage, optimizer)
    if not done:  # only now has every process the first one's weights
        for shadow, parameter in zip(average.shadow_params, stage.parameters(), strict=True):
            shadow.copy_(parameter.detach())

    def fetch(step: int) -> tuple[int, list[Any]]:
        rng = np.random.default_rng((seed, step, accelerator.process_index))
        return int(rng.integers(2**62)), [stage.batch(size, rng, False) for _ in range(accumulate)]

    def differentiate(pieces: list[Any]) -> tuple[dict[str, Tensor], Tensor]:
        """-> the last piece's figures; and the loss and the gradient's length."""
        stepper.zero_grad()
        losses = []
        for number, piece in enumerate(pieces, 1):
            with accelerator.no_sync(model) if number < accumulate else contextlib.nullcontext():
                figures = model.train()(send_to_device(piece, device, non_blocking=is_cuda))
                accelerator.backward(figures["loss"] / accumulate)
            losses.append(figures["loss"].detach().float())
        length = accelerator.clip_grad_norm_(model.parameters(), 1.0)
        figures = {name: x.detach() for name, x in figures.items()}
        return figures, torch.stack([torch.stack(losses).mean(), length])

    learn: Any = differentiate
    is_small = sum(x.numel() for x in stage.parameters()) < _MOST_REPLAYED
    if is_cuda and is_small and accelerator.num_processes == 1 and done < schedule.steps:
        learn = Replayed(differentiate, fetch(0)[1], device)
    steps, due = range(done + 1, schedule.steps + 1), time.monotonic() + _SAVE_SECONDS
    with (
        contextlib.closing(fetched(fetch, steps, _ahead(device))) as batches,
        SummaryWriter(str(folder), purge_step=done + 1)
        if first
        else contextlib.nullcontext() as board,
        progress(stage.name, schedule.steps) as report,
    ):
        for step, (noise_seed, pieces) in zip(steps, batches, strict=True):
            torch.manual_seed(noise_seed)
            for group in optimizer.param_groups if schedule.optimizer == "muon" else ():
                group["lr"] = schedule.learning_rate * _rate(step, schedule.steps)
            figures, sizes = learn(pieces)
            unchecked.append(sizes.clone())
            stepper.step()
            average.step(stage.parameters())

            last = step == schedule.steps
            validates = last or step % max(schedule.steps // _VALIDATIONS, _LOG_STEPS) == 0
            if is_cuda and step % _LOG_STEPS and not validates:
                continue  # the host may run ahead of the GPU
            loss, unchecked = _checked(unchecked, stage.name, step), []
            if not board:
                continue
            report(step, f"loss {loss:.4f}")
            if step % _LOG_STEPS == 0:
                for name, value in figures.items():
                    board.add_scalar(f"train/{name}", value.item(), step)
            if validates:
                average.store(stage.parameters())
                average.copy_to(stage.parameters())
                _validate(stage, size, device, board, folder, step)
                average.restore(stage.parameters())
            if (began := time.monotonic()) >= due or last:
                states = {name: part.state_dict() for name, part in parts.items()}
                save_state(folder / "state.pt", {"step": step, **states})
                ended = time.monotonic()
                due = ended + _SAVE_SECONDS * max((ended - began) / _CHEAP_SAVE_SECONDS, 1)
    accelerator.wait_for_everyone()
    stepper.zero_grad()
    average.copy_to(stage.parameters())
    _retype(stage, narrow, torch.int16)
    stage.eval()
    accelerator.free_memory()


def _checked(figures: list[Tensor], name: str, step: int) -> float:
    """The loss and the gradient's length, of each step up to this one -> the last loss."""
    values = torch.stack(figures).tolist()
    for number, own in enumerate(values, step + 1 - len(values)):
        for what, value in zip(("loss", "gradient"), own, strict=True):
            if not np.isfinite(value):
                raise FloatingPointError(f"the {name} {what} is {value} at step {number}")
    return values[-1][0]


def _retype(stage: Stage, buffers: list[str], dtype: torch.dtype) -> None:
    for buffer in map(stage.get_buffer, buffers):
        buffer.data = buffer.to(dtype)


def _ahead(device: torch.device) -> int:
    """Batches to fetch while the device works. A CPU has no cores to spare for that."""
    return 0 if device.type == "cpu" else _BATCHES_AHEAD


def _optimizer(stage: Stage, schedule: Schedule) -> torch.optim.Optimizer:
    if schedule.optimizer == "adafactor":
        # torch multiplies the rate by each parameter's RMS, or by a floor. With a floor above all
        # of them, the rate is a step's own size, also for weights that start at zero.
        rate, decay = schedule.learning_rate / _RMS_FLOOR, schedule.weight_decay * _RMS_FLOOR
        eps = (None, _RMS_FLOOR)
        return torch.optim.Adafactor(stage.parameters(), rate, eps=eps, weight_decay=decay)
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
