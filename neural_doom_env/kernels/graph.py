"""Record a step once and replay it: as one CUDA graph, or on a CPU as a trace without Python."""

import warnings
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Step = Callable[[], None]


def capture(step: Step, device: torch.device) -> Step:
    with torch.cuda.device(device):
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):  # libraries allocate and tune on their first calls
            for _ in range(3):
                step()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side):
            step()
    return graph.replay


def trace(step: Callable[..., None], tensors: Sequence[Tensor]) -> Step:
    """`step(*tensors)` as the very same operations, so its results are equal to the bit."""

    def traceable(*inputs: Tensor) -> Tensor:
        step(*inputs)
        return inputs[0]

    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # fixed shapes are meant
        traced = torch.jit.trace(traceable, tuple(tensors), check_trace=False)

    def replay() -> None:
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
            torch.testing.assert_close(tensor, expected, atol=tolerance, rtol=0)
    except (AssertionError, AttributeError, RuntimeError) as error:
        warnings.warn(
            f"The recorded graph failed its check; stepping without: {error}", stacklevel=2
        )
        return None
    finally:
        rewind()
    return replay
