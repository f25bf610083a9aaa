"""The textures, flats and things that generated maps are made of. All are Freedoom 2's."""

from typing import NamedTuple

from neural_doom_env.game.generator.dice import Dice


class Theme(NamedTuple):
    walls: str
    floors: str
    ceilings: str
    doors: str
    switches: str
    scenery: str


THEMES = (
    Theme(
        "STARTAN1 STARTAN2 STARTAN3 STARG1 STARG2 STARG3 STARGR1 STARGR2 STARBR2 BROWN1 BROWNGRN "
        "BROWN96 GRAY1 GRAY7 GRAYBIG SLADWALL ICKWALL1 CEMENT3 CEMENT7 PIPE2",
        "FLOOR4_8 FLOOR0_1 FLOOR0_2 FLOOR0_3 FLOOR5_1 FLOOR4_6 FLOOR3_3 FLAT1 FLAT3 FLAT4 FLAT19",
        "CEIL3_5 CEIL3_3 CEIL5_1 CEIL5_2 TLITE6_4 TLITE6_5 TLITE6_6 FLAT2 FLAT20 FLAT17",
        "BIGDOOR1 BIGDOOR2 BIGDOOR3 BIGDOOR4 DOOR3",
        "SW1STRTN SW1BRNGN SW1COMM SW1BRN2",
        "Column TechPillar TechLamp TechLamp2",
    ),
    Theme(
        "TEKWALL1 TEKWALL4 TEKWALL6 TEKGREN1 TEKGREN2 TEKBRON1 COMPTALL COMPWERD COMPBLUE COMPSPAN "
        "SHAWN2 SILVER1 SPACEW3 SPACEW4 METAL1 METAL2 METAL3 METAL5 BRONZE1 BRONZE3 PIPEWAL1",
        "SLIME13 SLIME14 SLIME15 SLIME16 FLAT14 FLAT23 FLAT20 CEIL4_2 FLOOR1_6 FLOOR7_1",
        "CEIL5_1 CEIL1_2 TLITE6_1 TLITE6_5 FLAT22 FLAT23 CEIL4_2",
        "BIGDOOR1 BIGDOOR4 SPCDOOR1 SPCDOOR3 TEKBRON2",
        "SW1COMP SW1TEK SW1METAL",
        "Column TechPillar TechLamp BurningBarrel",
    ),
    Theme(
        "STONE STONE2 STONE3 STONE4 STONE6 BRICK1 BRICK8 BRICK10 BIGBRIK1 BIGBRIK2 BSTONE2 WOOD1 "
        "WOOD5 WOOD8 WOODMET1 PANBOOK TANROCK5 ROCK4 ROCK5 ZIMMER1 ZIMMER4 ASHWALL2 ASHWALL7",
        "MFLR8_1 MFLR8_2 FLAT5_4 FLAT5_5 FLAT5_7 FLAT10 RROCK09 RROCK16 RROCK17 RROCK19 GRASS1",
        "CEIL1_1 FLAT5_2 FLAT5_4 RROCK10 RROCK11 RROCK12 RROCK14 FLOOR5_4 FLOOR7_1",
        "BIGDOOR5 BIGDOOR6 BIGDOOR7 WOODMET2",
        "SW1STON1 SW1WOOD SW1BRIK SW1DIRT",
        "TorchTree BigTree Stalagtite Candelabra ShortRedTorch",
    ),
    Theme(
        "MARBLE1 MARBLE2 MARBLE3 MARBGRAY GSTONE1 GSTONE2 SP_HOT1 SP_ROCK1 SP_FACE1 ROCKRED1 "
        "REDWALL SKULWAL3 SKSNAKE2 CRACKLE4 ASHWALL4 METAL",
        "FLOOR7_2 DEM1_5 DEM1_6 FLOOR6_1 FLOOR6_2 RROCK03 RROCK04 FLAT5_3 FLAT5_6 MFLR8_3",
        "FLOOR7_2 DEM1_1 DEM1_5 FLOOR6_2 RROCK03 FLAT5_3 CEIL1_1",
        "BIGDOOR5 BIGDOOR7 MARBFACE",
        "SW1GARG SW1LION SW1SATYR SW1GSTON SW1HOT",
        "TallGreenColumn ShortRedColumn BlueTorch RedTorch GreenTorch EvilEye SkullColumn",
    ),
)
SKY, STEP_FLAT, TRACK, EXIT_SWITCH = "F_SKY1", "STEP1", "DOORTRAK", "SW1EXIT"
LIFTS, FENCES = "PLAT1 SUPPORT3 SUPPORT2", "MIDBARS3 MIDGRATE MIDSPACE"
PADS, EXIT_PAD = "GATE1 GATE2 GATE3", "GATE4"
# A pool's flat, and its sector's special: 5%, 10% or 20% of health at a time, or none.
POOLS = (
    ("NUKAGE1", 7),
    ("NUKAGE1", 5),
    ("SLIME01", 7),
    ("BLOOD1", 5),
    ("LAVA1", 16),
    ("FWATER1", 0),
)
FLICKERS = (1, 2, 3, 8, 12, 13, 17)  # sectors' specials


class Style(NamedTuple):
    wall: str
    floor: str
    ceiling: str
    light: int


def one_of(dice: Dice, names: str) -> str:
    return dice.pick(names.split())


def new_style(dice: Dice, theme: Theme) -> Style:
    wall, floor, ceiling = (one_of(dice, x) for x in (theme.walls, theme.floors, theme.ceilings))
    return Style(wall, floor, ceiling, light=16 * dice.whole(9, 14))
