"""An argument that is set on an env after it was made either acts or raises."""

from typing import Any

from neural_doom_env.errors import UserError, check_choice
from neural_doom_env.reports.window import RENDER_MODES

SAMPLING = ("denoising_steps", "frame_temperature", "event_temperature")

_ARGUMENTS = {
    *SAMPLING,
    *("scenario", "checkpoint", "obs_type", "screen_size", "frame_skip", "max_episode_steps"),
    *("device", "dtype", "start", "output", "autoreset_mode", "copy", "validate", "num_envs"),
    *("labels", "automap", "wad", "arena", "details", "max_buttons_pressed", "kind"),
    *("maps", "doom_skill", "screen_format", "screen_resolution"),
    *("depth_buffer_enabled", "labels_buffer_enabled"),
}


class GuardedArguments:
    """Once `_made`, an env takes a new value only for an argument that it has a property for."""

    _made = False

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "render_mode":
            check_choice(name, value, (None, *RENDER_MODES))
        if self._made and name in _ARGUMENTS and not hasattr(getattr(type(self), name, 0), "fset"):
            raise UserError(f"{name} cannot be set on this env once it is made")
        super().__setattr__(name, value)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Gymnasium's own would leave an argument on the outermost wrapper, unread."""
        if wanted := force or name in _ARGUMENTS or hasattr(self, name):
            setattr(self, name, value)
        return wanted


def forwarded(name: str, to: str) -> Any:
    """A property that stands for the same one of the attribute `to`."""
    return property(
        lambda self: getattr(getattr(self, to), name),
        lambda self, value: setattr(getattr(self, to), name, value),
    )
