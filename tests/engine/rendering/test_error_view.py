"""The categories of the error view and their scores, on constructed rows of labels."""

import numpy as np
import pytest

import segstudio
from segstudio.core.partition import Partition
from segstudio.engine.regions.contingency import ContingencyTable
from segstudio.engine.rendering.comparison_views import BoundaryConsensus, paint_errors
from segstudio.engine.rendering.display_pyramid import unpack_argb
from segstudio.engine.rendering.overlay import OverlayStyle, ViewMode
from segstudio.engine.rendering.render import RenderOptions, get_legend
from segstudio.engine.rendering.viewport import Viewport

# The reference, the result, the initial of each pixel's legend entry (x for missed), and the two scores.
CASES = {
    "identical": ("0000110220", "0000110220", "..........", 0, 0),
    "missed": ("0000110220", "0000110000", ".......xx.", 0.5, 0),
    "invented": ("0000110220", "0330110220", ".ii.......", 0, 1 / 3),
    "merged": ("0001112200", "0001111100", "......mm..", 0, 0),
    "split": ("0001111100", "0001112200", "......ss..", 0, 0),
    "shifted": ("0001111000", "0000111100", "...x...i..", 0, 0),
    "mostly missed": ("0011111000", "0000011000", "..xxx.....", 1, 0),
    "empty result": ("0000110220", "0000000000", "....xx.xx.", 1, 0),
    "empty reference": ("0000000000", "0000110000", "....ii....", 0, 1),
    "result without label 0": ("0000110220", "4411221111", "ss.....xx.", 0.5, 0),
    "no background": ("1111122233", "1111222222", "....b...mm", 0, 0),
}


@pytest.mark.parametrize(("truth_text", "result_text", "expected", "missed", "invented"), CASES.values(), ids=CASES)
def test_error_view_and_scores_separate_missed_and_invented(truth_text, result_text, expected, missed, invented):
    truth, labels = (np.int32([list(map(int, text))]) for text in (truth_text, result_text))
    pixels = np.full(truth.shape, 0xFF000000, np.uint32)
    consensus = BoundaryConsensus([Partition.from_labels(truth)])
    tables = [ContingencyTable.from_labels(labels, truth)]
    paint_errors(pixels, Partition.from_labels(labels), consensus, tables, Viewport(0, 0, 1, 10, 1))
    legend = get_legend(RenderOptions(OverlayStyle(ViewMode.ERRORS)))
    colours = [0, *(legend[name] for name in ("split off", "merged", "both", "missed", "invented"))]
    expected_colours = unpack_argb(np.uint32([[colours[".smbxi".index(initial)] for initial in expected]]))
    assert unpack_argb(pixels) == pytest.approx(expected_colours * (190 / 255), abs=2)
    scores = segstudio.score(labels, truth)
    assert (scores.missed, scores.invented) == pytest.approx((missed, invented))
