"""The display colours that the names of fluorescence channels imply."""

import re
from collections.abc import Sequence

from segstudio.core.palette import get_channel_colours

# Transmitted light is a dark grey, so that the fluorescence that is added to it remains visible.
_COLOUR_PATTERNS = {
    colour: re.compile(pattern, re.IGNORECASE)
    for colour, pattern in (
        (0x3060FF, r"dapi|hoe?chst|^blue$"),
        (0x00FF00, r"gfp|fitc|(alexa|af)\D*488|^green$"),
        (0xFF2020, r"rfp|tritc|cherry|tomato|texas|dsred|cy3|(alexa|af)\D*(546|555|568|594)|^red$"),
        (0xFF00FF, r"cy5|draq5|(alexa|af)\D*(633|647)"),
        (0x909090, r"bright.?field|phase.?contrast|^(bf|dic|phase|mono|trans|transmitted|t-?pmt|td)$"),
    )
}
# The default colours that resemble a named one.
_SIMILAR_COLOURS = {0x3060FF: 0x5A6EFF, 0xFF2020: 0xFF3C28}


def choose_channel_colours(channel_names: Sequence[str]) -> tuple[int, ...]:
    """Return a 0xRRGGBB colour for each of `channel_names`.

    The first channel that names a dye of each colour gets that colour, and the others get the unused default colours.
    """
    colours: dict[int, int] = {}
    for colour, pattern in _COLOUR_PATTERNS.items():
        for index, name in enumerate(channel_names):
            if index not in colours and pattern.search(name):
                colours[index] = colour
                break
    used_colours = {_SIMILAR_COLOURS.get(colour, colour) for colour in colours.values()}
    default_colours = (int.from_bytes(colour.tobytes()) for colour in get_channel_colours(3 * len(channel_names)))
    unused_colours = (colour for colour in default_colours if colour not in used_colours)
    return tuple(colours.get(index) or next(unused_colours) for index in range(len(channel_names)))
