"""The engine's names for the kinds of thing that a map can hold, and users' lists of them."""

import difflib
import math
from numbers import Real
from typing import Any

from neural_doom_env.errors import UserError
from neural_doom_env.game.maps.records import Map, Thing, check_limit

_NUMBERS = """
Player 1 TeleportDest 14
Zombieman 3004 ShotgunGuy 9 ChaingunGuy 65 DoomImp 3001 Demon 3002 Spectre 58 LostSoul 3006
Cacodemon 3005 HellKnight 69 BaronOfHell 3003 MarineChainsaw 9103
Archvile 64 Revenant 66 Fatso 67 Arachnotron 68
PainElemental 71 SpiderMastermind 7 Cyberdemon 16 WolfensteinSS 84 CommanderKeen 72
Chainsaw 2005 Shotgun 2001 SuperShotgun 82 Chaingun 2002 RocketLauncher 2003 PlasmaRifle 2004
BFG9000 2006 Clip 2007 ClipBox 2048 Shell 2008 ShellBox 2049 RocketAmmo 2010 RocketBox 2046
Cell 2047 CellPack 17 Backpack 8
Stimpack 2011 Medikit 2012 HealthBonus 2014 ArmorBonus 2015 GreenArmor 2018 BlueArmor 2019
Soulsphere 2013 Megasphere 83 InvulnerabilitySphere 2022 Berserk 2023 BlurSphere 2024 RadSuit 2025
Allmap 2026 Infrared 2045
BlueCard 5 YellowCard 6 RedCard 13 BlueSkull 40 YellowSkull 39 RedSkull 38
ExplosiveBarrel 2035 BurningBarrel 70 Column 2028 TechPillar 48 TechLamp 85 TechLamp2 86
TallGreenColumn 30 ShortGreenColumn 31 TallRedColumn 32 ShortRedColumn 33 HeartColumn 36
SkullColumn 37 Candlestick 34 Candelabra 35 EvilEye 41 FloatingSkull 42 TorchTree 43 BigTree 54
Stalagtite 47 BlueTorch 44 GreenTorch 45 RedTorch 46 ShortBlueTorch 55 ShortGreenTorch 56
ShortRedTorch 57 DeadStick 25 LiveStick 26 HeadOnAStick 27 HeadsOnAStick 28 HeadCandles 29
GibbedMarine 10 GibbedMarineExtra 12 DeadMarine 15 DeadZombieMan 18 DeadShotgunGuy 19 DeadDoomImp 20
DeadDemon 21 DeadCacodemon 22 DeadLostSoul 23 Gibs 24 ColonGibs 79 SmallBloodPool 80 BrainStem 81
BloodyTwitch 49 Meat2 50 Meat3 51 Meat4 52 Meat5 53 NonsolidMeat2 59 NonsolidMeat4 60
NonsolidMeat3 61 NonsolidMeat5 62 NonsolidTwitch 63 HangNoGuts 73 HangBNoBrain 74
HangTLookingDown 75 HangTSkull 76 HangTLookingUp 77 HangTNoBrain 78
""".split()  # noqa: SIM905

TYPES = dict(zip(_NUMBERS[::2], map(int, _NUMBERS[1::2]), strict=True))
DECORATIONS = list(TYPES)[list(TYPES).index("BurningBarrel") :]
NAMES = {number: name for name, number in TYPES.items()}


def new_thing(
    kind: str, x: float, y: float, angle: float, least_skill: int = 1, ambush: bool = False
) -> Thing:
    skills: Any = {f"skill{skill}": True for skill in range(least_skill, 6)}
    return Thing(x, y, TYPES[kind], round(angle) % 360, ambush=ambush, single=True, **skills)


def checked_things(given: Any, level: Map) -> list[Thing]:
    """From a user's (kind, x, y, angle)s. Teleporters keep their own destinations."""
    if not isinstance(given, list | tuple):
        raise UserError(f"things must be a list of (kind, x, y, angle), not {given!r}")
    check_limit("thing", len(given))
    things = [_checked(row, level) for row in given]
    if (players := sum(x.type == TYPES["Player"] for x in things)) != 1:
        raise UserError(f'things must have one "Player", not {players}')
    return things + [x for x in level.things if x.type == TYPES["TeleportDest"]]


def _checked(row: Any, level: Map) -> Thing:
    if not (
        isinstance(row, list | tuple)
        and len(row) == 4
        and all(isinstance(x, Real) and math.isfinite(x) for x in row[1:])
    ):
        raise UserError(f"each of things must be (kind, x, y, angle), not {row!r}")
    kind, (x, y, angle) = str(row[0]), map(float, row[1:])
    if kind not in TYPES:
        alike = difflib.get_close_matches(kind, TYPES, cutoff=0)
        raise UserError(f"no kind of thing is named {kind!r}. The nearest are {', '.join(alike)}")
    if level.sector_at(x, y) is None:
        raise UserError(f"the {kind} at ({x:g}, {y:g}) is outside the map")
    return new_thing(kind, x, y, angle)
