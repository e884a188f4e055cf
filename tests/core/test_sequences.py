"""Numbered files as sequences."""

import pytest

from segstudio.core.sequences import are_probably_frames, list_sequence_paths


@pytest.mark.parametrize(
    ("expected", "other_paths"),
    [
        (["a/f2.png", "a/f09.png", "a/f10.png"], ["b/f3.png", "a/f4.jpg", "a/g5.png", "a/f.png", "a/f1/2.png"]),
        (["well1_t1_dapi.tif", "well1_t2_dapi.tif"], ["well2_t1_dapi.tif", "well1_t3_gfp.tif"]),
        (["00000.jp2", "00001.jp2"], ["00001.jp3"]),
        (["f.1.ome.tif", "f.2.ome.tif"], ["f+3.ome.tif"]),
        (["day1/cat.png"], ["day2/cat.png"]),
        (["clip.mp4"], ["clip.mp3"]),
    ],
)
def test_list_sequence_paths_varies_only_last_number_of_file_name(expected, other_paths):
    for path in expected:
        assert list_sequence_paths(path, [*other_paths, *reversed(expected)]) == expected


@pytest.mark.parametrize(
    ("template", "numbers", "expected"),
    [
        ("clip/{:05}.jpg", range(10), True),
        ("Frame_{}.png", range(5, 100, 5), True),
        ("well1_t{}_dapi.tif", range(10), True),
        ("{}.jpg", range(9), False),
        ("{}.jpg", [number**2 for number in range(20)], False),
        ("IMG_{:04}.jpg", range(50), False),
        ("cat{}.jpg", range(50), False),
    ],
)
def test_are_probably_frames_excludes_photographs(template, numbers, expected):
    assert are_probably_frames([template.format(number) for number in numbers]) == expected
