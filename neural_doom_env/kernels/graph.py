"""Record a step once and replay it: as one CUDA graph, or on a CPU as a trace without Python."""

import contextlib
import gc
import warnings
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

Step = Callable[[], None]

_WARM_UP_STEPS = 3  # libraries allocate and tune on their first calls
_COMPARED = 2**22  # numbers at a time, since a comparison takes 20 times their memory


def capture(step: Step, device: torch.device) -> Step:
    """If it fails, the caller's stream and generator are as they were."""
    with torch.cuda.device(device):
        callers, side = torch.cuda.current_stream(), torch.cuda.Stream()
        side.wait_stream(callers)
        try:
            with torch.cuda.stream(side):
                for _ in range(_WARM_UP_STEPS):
                    step()
                torch.cuda.synchronize()
                with _no_collection(), _spare_generator(device):
                    return _record(step, device).replay
        finally:
            callers.wait_stream(side)


def _record(step: Step, device: torch.device) -> torch.cuda.CUDAGraph:
    graph, pool = torch.cuda.CUDAGraph(), torch.cuda.graph_pool_handle()
    torch.cuda.empty_cache()  # a graph has its own memory, and cannot use the warm-up's
    graph.capture_begin(pool, capture_error_mode="thread_local")  # others may go on using CUDA
    try:
        try:
            step()
        finally:
            graph.capture_end()
    except RuntimeError:
        with contextlib.suppress(RuntimeError):  # unless torch got that far itself
            torch._C._cuda_endAllocateToPool(device.index, pool)
        raise
    return graph


@contextlib.contextmanager
def _no_collection() -> Iterator[None]:
    """Freeing another env's graph would spoil the capture, and the collector may do just that."""
    collects = gc.isenabled()
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        if collects:
            gc.enable()


@contextlib.contextmanager
def _spare_generator(device: torch.device) -> Iterator[None]:
    """A failed capture leaves the generator's state in capture mode, so it gets a copy."""
    generator = torch.cuda.default_generators[device.index]
    own = generator.graphsafe_get_state()
    generator.graphsafe_set_state(generator.clone_state())
    try:
        yield
    finally:
        generator.graphsafe_set_state(own)


def trace(step: Callable[..., None], like: Sequence[Tensor]) -> Callable[..., None]:
    """`step` as the very same operations, for any tensors of these shapes. Its results are equal to
    the bit, and it runs without Python's lock."""

    def traceable(*inputs: Tensor) -> Tensor:
        step(*inputs)
        return inputs[0]

    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # fixed shapes are meant
        traced = torch.jit.trace(traceable, tuple(like), check_trace=False)

    def replay(*tensors: Tensor) -> None:
        with torch.inference_mode(), torch.jit.optimized_execution(False):
            traced(*tensors)

    return replay


def checked_graph(
    step: Step, tensors: Sequence[Tensor], capture: Callable[[Step, torch.device], Step] = capture
) -> Step | None:
    """A replay of `step` that was seen to give its result; otherwise a warning, and None.

    `tensors` are all that the step writes. They are left as they were.
    """
    before = [tensor.clone() for tensor in tensors]

    def rewind() -> None:
        for tensor, saved in zip(tensors, before, strict=True):
            tensor.copy_(saved)

    try:
        step()
        wanted = [tensor.clone() for tensor in tensors]
        replay = capture(step, tensors[0].device)
        rewind()
        replay()
        for tensor, expected in zip(tensors, wanted, strict=True):
            tolerance = 2 if tensor.dtype == torch.uint8 else 0.05
            for parts in zip(
                *(x.flatten().split(_COMPARED) for x in (tensor, expected)), strict=True
            ):
                torch.testing.assert_close(*parts, atol=tolerance, rtol=0)
    except (AssertionError, AttributeError, RuntimeError) as error:
        warnings.warn(
            f"The recorded graph failed its check; stepping without: {error}", stacklevel=2
        )
        return None
    finally:
        rewind()
    return replay
