"""Doom's line specials, by what sets them off. Scripted players know this; the base learns it."""

LOCKS = {"Blue": (26, 32, 99, 133), "Yellow": (27, 34, 136, 137), "Red": (28, 33, 134, 135)}
MANUAL = {1, 26, 27, 28, 31, 32, 33, 34, 117, 118}  # the door behind the line, whatever its tag
STAIRS = {7, 8, 100, 127}  # a tag names a run of sectors
TELEPORTS = {39, 97, 125, 126}  # the last two are for monsters alone
SHOT = {24, 46, 47}
CROSSED = {
    *(2, 3, 4, 5, 6, 8, 10, 12, 13, 17, 19, 22, 25, 35, 36, 37, 38, 40, 52, 53, 56, 58, 59, 73),
    *(75, 77, 79, 80, 81, 82, 83, 84, 86, 87, 88, 90, 91, 92, 93, 94, 95, 98, 100, 104, 105, 106),
    *(107, 108, 109, 110, 119, 120, 121, 124, 128, 129, 130, 141, *TELEPORTS),
}
USED = {
    *(7, 11, 14, 15, 18, 20, 21, 23, 29, 41, 42, 43, 45, 49, 50, 51, 55, 60, 61, 62, 63, 64, 65),
    *(66, 67, 68, 69, 70, 71, 99, 101, 102, 103, 111, 112, 113, 114, 115, 116, 122, 123, 127),
    *range(131, 140),
}
SCROLLS = 48  # which nothing sets off

# Left out: the donut, doors that wait half a minute, stops, and rises by a texture or by 512.
KNOWN = {0, SCROLLS, *MANUAL, *SHOT, *CROSSED, *USED}
