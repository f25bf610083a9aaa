"""The things of a generated map. Each map has its own few kinds of monster, and its own plenty."""

from typing import Any

from neural_doom_env.game.generator.blueprint import Blueprint, Cell
from neural_doom_env.game.generator.islands import random_place
from neural_doom_env.game.generator.shapes import depth
from neural_doom_env.game.generator.styles import Theme, one_of
from neural_doom_env.game.maps.things import new_thing

MONSTERS = {
    **{"Zombieman": 6, "ShotgunGuy": 4, "ChaingunGuy": 2, "DoomImp": 6, "Demon": 3},
    **{"Spectre": 1, "LostSoul": 2, "Cacodemon": 1, "HellKnight": 1, "BaronOfHell": 1},
}
_FIGHTERS, _FIGHT = {"Zombieman": 2, "DoomImp": 3, "Demon": 1}, 6
_AMMO = {
    **dict.fromkeys(("Shotgun", "SuperShotgun"), "Shell Shell ShellBox"),
    **dict.fromkeys(("Chaingun", "Chainsaw"), "Clip Clip ClipBox"),
    "RocketLauncher": "RocketAmmo RocketAmmo RocketBox",
    "PlasmaRifle": "Cell Cell CellPack",
}
_WEAPONS = dict.fromkeys(_AMMO, 1) | {"Shotgun": 4, "Chaingun": 3}
_SUPPLIES = {
    "Stimpack": 4,
    "Medikit": 3,
    "HealthBonus": 4,
    "ArmorBonus": 4,
    "Clip": 3,
    "ClipBox": 1,
}
_PRIZES = (
    "GreenArmor GreenArmor GreenArmor BlueArmor Backpack Soulsphere Megasphere Berserk RadSuit "
    "BlurSphere InvulnerabilitySphere Infrared Allmap"
)
_REMAINS = "DeadMarine GibbedMarine DeadZombieMan DeadDoomImp SmallBloodPool Candlestick"

# How far a thing keeps from walls, islands and others. What is solid leaves a way around itself.
_SMALL, _MONSTER, _SOLID = 28, 48, 96
_TRIES = 40


class Population:
    def __init__(self, blueprint: Blueprint, theme: Theme) -> None:
        self._blueprint, self._dice, self._theme = blueprint, blueprint.dice, theme
        self._monsters = [self._dice.weighted(MONSTERS) for _ in range(self._dice.whole(2, 5))]
        self._weapons = [self._dice.weighted(_WEAPONS) for _ in range(self._dice.whole(1, 2))]
        self._most_monsters = self._dice.whole(1, 4)
        self._taken: list[tuple[complex, float]] = []

    def place(self, kind: str, room: Cell, clearance: float = _SMALL, **flags: Any) -> bool:
        for _ in range(_TRIES):
            place = random_place(self._blueprint, room)
            if (
                depth(place, room.points) >= clearance
                and all(depth(place, hole) <= -clearance for hole in room.holes)
                and all(
                    abs(place - x) >= min(clearance + own, 2 * _MONSTER) for x, own in self._taken
                )
            ):
                angle = 45 * self._dice.whole(0, 7)
                self._blueprint.things.append(
                    new_thing(kind, place.real, place.imag, angle, **flags)
                )
                self._taken.append((place, clearance))
                return True
        return False

    def stage_fight(self, room: Cell) -> bool:
        """The player stands on a shotgun and its shells."""
        if not self.place("Player", room, _SOLID):
            return False
        things = self._blueprint.things
        things += [new_thing(x, things[-1].x, things[-1].y, 0) for x in ("Shotgun", "ShellBox")]
        kinds = [self._dice.weighted(_FIGHTERS) for _ in range(_FIGHT)]
        return all(self.place(kind, room, _MONSTER) for kind in kinds)

    def fill(self, rooms: list[Cell]) -> None:
        """The first room is the player's, and has no monster."""
        dice = self._dice
        for weapon in self._weapons:
            self.place(weapon, dice.pick(rooms[:2]))
        for room in rooms:
            for _ in range(dice.whole(0, self._most_monsters) if room is not rooms[0] else 0):
                least_skill = dice.weighted({1: 3, 3: 2, 4: 1})
                kind, ambush = dice.pick(self._monsters), dice.chance(0.25)
                self.place(kind, room, _MONSTER, least_skill=least_skill, ambush=ambush)
            small = [dice.weighted(_SUPPLIES) for _ in range(dice.whole(1, 4))]
            small += [one_of(dice, _AMMO[x]) for x in self._weapons if dice.chance(0.6)]
            small += [one_of(dice, x) for x in (_PRIZES, _REMAINS) if dice.chance(0.25)]
            for kind in small:
                self.place(kind, room)
            for _ in range(dice.whole(0, 3)):
                is_barrel = dice.chance(0.5)
                kind = "ExplosiveBarrel" if is_barrel else one_of(dice, self._theme.scenery)
                self.place(kind, room, _SOLID)
