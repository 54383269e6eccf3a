"""The columns of one trajectory's row."""

TRACK_STEPS = 15
ROW_LENGTH = 436

LAST_FRAME, MEAN_X, MEAN_Y, SPREAD_X, SPREAD_Y, PATH_LENGTH, SCALE = range(7)
FRACTION_X, FRACTION_Y, FRACTION_TIME = range(7, 10)
LARGEST_FRACTION = 0.999

STEPS, HOG, HOF, MBH_X, MBH_Y = 10, 40, 136, 244, 340

DESCRIPTOR = slice(STEPS, ROW_LENGTH)
PARTS = {
    "steps": slice(STEPS, HOG),
    "hog": slice(HOG, HOF),
    "hof": slice(HOF, MBH_X),
    "mbh_x": slice(MBH_X, MBH_Y),
    "mbh_y": slice(MBH_Y, ROW_LENGTH),
}
