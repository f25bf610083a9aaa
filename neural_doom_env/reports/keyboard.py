"""Doom's usual keys, as the buttons that they hold down."""

import pygame

BUTTONS: dict[str, tuple[int, ...]] = {
    "MOVE_FORWARD": (pygame.K_UP, pygame.K_w),
    "MOVE_BACKWARD": (pygame.K_DOWN, pygame.K_s),
    "MOVE_LEFT": (pygame.K_a, pygame.K_COMMA),
    "MOVE_RIGHT": (pygame.K_d, pygame.K_PERIOD),
    "TURN_LEFT": (pygame.K_LEFT,),
    "TURN_RIGHT": (pygame.K_RIGHT,),
    "ATTACK": (pygame.K_LCTRL, pygame.K_RCTRL, pygame.K_f),  # macOS keeps Ctrl with an arrow
    "USE": (pygame.K_SPACE, pygame.K_e),
}
# Another game's: a joystick, or its actions by number.
BUTTONS |= {"UP": BUTTONS["MOVE_FORWARD"], "DOWN": BUTTONS["MOVE_BACKWARD"]}
BUTTONS |= {side: BUTTONS[f"TURN_{side}"] + BUTTONS[f"MOVE_{side}"] for side in ("LEFT", "RIGHT")}
BUTTONS |= {"FIRE": BUTTONS["ATTACK"] + BUTTONS["USE"]}
BUTTONS |= {f"KEY_{number}": (pygame.K_0 + number,) for number in range(1, 10)}
_STRAFE_KEYS = {pygame.K_LALT, pygame.K_RALT}


class Keyboard:
    def __init__(self) -> None:
        self._held: set[int] = set()
        self.quit = self.restart = False

    def poll(self) -> set[str]:
        """The buttons that are down, or were since the last call: a tap is shorter than a step."""
        tapped = set()
        for event in pygame.event.get():
            if event.type == pygame.KEYDOWN:
                tapped.add(event.key)
                self._held.add(event.key)
            elif event.type == pygame.KEYUP:
                self._held.discard(event.key)
            self.quit |= event.type == pygame.QUIT
        self.quit |= pygame.K_ESCAPE in tapped
        self.restart = pygame.K_r in tapped
        down = self._held | tapped
        buttons = {button for button, keys in BUTTONS.items() if down.intersection(keys)}
        if down & _STRAFE_KEYS:
            return {button.replace("TURN", "MOVE") for button in buttons}
        return buttons
