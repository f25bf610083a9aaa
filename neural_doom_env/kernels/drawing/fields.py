"""The columns of the tables that the drawing kernels read and write."""

from neural_doom_env.kernels.fields import (
    CLOCK,
    KEPT,
    KEPT_FOR,
    RELOAD,
    WEAPON_CLOCK,
    WEAPONS,
    columns,
)

HEIGHT, WIDTH, BAR = 120, 160, 20  # the status bar has the last rows
CELL = 8  # pixels a side, for each place of a latent
PATCH = CELL * CELL * 4  # of paint: a colour and its cover, for each pixel
ACROSS, CELLS = WIDTH // CELL, HEIGHT * WIDTH // CELL**2

# A map's looks. Textures and flats are numbers of pictures: 0 is none, and a sky's is negative.
SIDE = columns("x y top bottom middle top_hangs bottom_stands light")
PLANE = columns("floor ceiling light flickers")

# Art. A picture's texels are colours' numbers, column by column. An object's begins `left` of it
# and `top` over its feet, and has a GLOW.
PICTURE = columns("start width height left top glow")
GLOW = columns("lit bright shadow")
COLOURS, SHADES = 256, 32  # one more shade follows: that of an invulnerable player's view
CLEAR = 251  # the colour that stands for a hole
FLAT, SKY_COLUMNS, SKY_ROWS, SKY_FOCAL = 64, 1024, 200, 160
SIDES = 8  # from which an object is seen
# An object's pose goes by what last happened to it, whether it is walking, and how long ago it was.
LAST = columns("born woke aimed wounded burst")
GAIT = 24  # steps, in which every walk repeats
SITUATIONS = (len(LAST), 2, 2 * GAIT)

# A pixel of a sketch is a colour's number, its shade before any flash, and whether it flickers.
# On the status bar, no light reaches it.
SHADE_UNIT, FLICKERS, ON_BAR = 2**8, 2**14, 2**15

# The owner of a pixel is a wall, a flat, or an object's slot after these. In a label buffer the
# first two keep their numbers, and the weapon has the last.
OF_FLATS, OF_OBJECTS, OF_WEAPON = 1, 2, 255

# The part of a latent that is of the whole frame. `flash` and `dusk` are in shades over LIGHT_UNIT.
WHOLE = columns("flash dusk inverse veil red green blue")
LIGHT_UNIT, TINT_UNIT = 4, 0.05

# What the denoiser is told. Each weapon has its own codes, with and without the status bar.
HELD, SWAY, PACES, PLACES = 2 * WEAPONS + 1, 16, 17, 3
COUNTED, NUMERALS = 7, 11  # numbers on the status bar. The last numeral is a blank
CUE_CODES = {
    **{"sway": HELD * SWAY * PACES, "reloading": HELD * RELOAD},
    **dict.fromkeys(("shot", "interval", "pressed"), HELD * WEAPON_CLOCK),
    **dict.fromkeys(("attacks", "switched", "asked"), HELD * CLOCK),
    **{"fresh": KEPT * CLOCK, "hurt": CLOCK, "age": CLOCK, "taken": CLOCK, "health": 7},
    **{"light": 32, "flicker": 32 * SWAY, "bar": 2},
    **{f"digit{n}": NUMERALS for n in range(COUNTED * PLACES)},
}
CUE_SCALES = {"harm": 16, "dusk": 8, "ammo": 1}
CUE_FLAGS = len(KEPT_FOR) * KEPT
# For each cell: how near the sketch is there, and how near the middle of a fresh wound, or of
# where a shot struck, with the tics since.
MARK = columns("near wound older oldest struck since right down size")
DIGITS, BAR_CELLS = COUNTED * PLACES, 3 * ACROSS  # the last of the codes, and of the cells
GATE_UNIT, DOUBTFUL = 4, -2.5  # a cell is drawn from that logit of its gate
USUAL_CELLS = 64
