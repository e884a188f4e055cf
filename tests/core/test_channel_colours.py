"""The display colours of named channels."""

import pytest

from segstudio.core.channel_colours import choose_channel_colours


@pytest.mark.parametrize(
    ("channel_names", "expected_colours"),
    [
        (["Mono", "DAPI", "FITC BP", "TRITC BP"], (0x909090, 0x3060FF, 0x00FF00, 0xFF2020)),
        (["Ki67", "EGFP", "Alexa Fluor 488", "AF647"], (0x00C8FF, 0x00FF00, 0xFFD200, 0xFF00FF)),
        (["Channel 1", "Channel 2"], (0x00FF00, 0xFF00FF)),
    ],
)
def test_dye_names_get_their_colour_and_others_an_unused_default(channel_names, expected_colours):
    assert choose_channel_colours(channel_names) == expected_colours


@pytest.mark.parametrize("unnamed_count", range(12))
def test_every_channel_gets_a_colour(unnamed_count):
    assert len(choose_channel_colours(["DAPI", "GFP", "RFP", "Cy5", *[""] * unnamed_count])) == 4 + unnamed_count
