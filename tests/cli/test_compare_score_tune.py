"""`segstudio compare`, `segstudio score`, `segstudio tune` and recipe files."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage.metrics import variation_of_information

import segstudio
from tests.sample_images import create_disc_image, load_sample_pixels


@pytest.fixture
def labelled_images(cli):
    """Write two noisy images of discs, whose ground truth labels the lower discs as background."""
    for directory in ("images", "masks"):
        Path(directory).mkdir()
    for seed in range(2):
        pixels, truth = create_disc_image(90, 120)
        noisy = (pixels + np.random.default_rng(seed).normal(0, 12, pixels.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(noisy).save(f"images/{seed}.png")
        Image.fromarray(truth * (truth < 5)).save(f"masks/{seed}.png")


def parse_table_rows(output):
    """Return the cells of the first table in `output`, without its header."""
    return [re.split(r"\s{2,}", line.strip()) for line in output.split("\n\n")[0].splitlines()[1:]]


def test_compare_matches_first_method_count_and_prints_scores(cli):
    truth = segstudio.segment("a.png", regions=5)
    segstudio.export(truth, "truth.png")
    exit_code, output, errors = cli(
        "compare a.png --out s.png --methods gestalt,felzenszwalb,kmeans --truth truth.png --view errors"
    )
    first_result = segstudio.segment("a.png")
    rows = parse_table_rows(output)
    assert (exit_code, errors) == (0, "")
    assert all(abs(int(row[2]) - first_result.count) <= first_result.count / 10 for row in rows)
    assert rows[0][4] == f"{segstudio.score(first_result, truth).covering:.3f}"
    assert Image.open("s.png").width > 3 * 700


def test_compare_sweeps_two_parameters_with_text_captions(cli):
    Path("a.png").rename("$x^$.png")
    exit_code, output, _ = cli(
        "compare $x^$.png --out s.pdf --method felzenszwalb --sweep scale=50,900 --sweep min-size=5,99"
    )
    pairs = [(scale, size) for size in (5, 99) for scale in (50, 900)]
    expected = [
        segstudio.segment("$x^$.png", "felzenszwalb", scale=scale, min_size=size).count for scale, size in pairs
    ]
    assert (exit_code, [int(row[2]) for row in parse_table_rows(output)]) == (0, expected)
    assert re.match(rb"%PDF.*/ToUnicode", Path("s.pdf").read_bytes(), re.DOTALL)


@pytest.mark.parametrize(
    ("command_line", "expected_code", "expected_message"),
    [
        ("compare a.png --out s.jpg", 2, ".png or .pdf"),
        ("compare a.png --out a.png", 1, "not replaced"),
        ("compare a.png --out s.png --sweep scal=1,2 --method felzenszwalb", 2, "Did you mean 'scale'"),
        ("compare a.png --out s.png --sweep regions", 2, "scale=100,300"),
        ("compare a.png --out s.png --methods slic,kmean", 2, "Did you mean 'kmeans'"),
        ("compare a.png --out s.png --view errors", 2, "needs --truth"),
        ("compare a.png --out s.png --truth masks/0.png", 1, "120 × 90 pixels and the image is 128 × 128"),
        ("score masks/0.png --truth nowhere", 1, "nowhere does not exist"),
        ("tune a.png --truth masks --out r.toml", 1, "No image in a.png has ground truth"),
        ("tune images --out a.png", 1, "not replaced"),
        ("tune images --out r.toml --seconds 0", 2, "seconds must be"),
    ],
)
def test_command_reports_invalid_arguments(cli, labelled_images, command_line, expected_code, expected_message):
    exit_code, _, errors = cli(command_line)
    assert exit_code == expected_code
    assert expected_message in errors
    assert np.array_equal(Image.open("a.png"), load_sample_pixels(step=4))


def test_score_pairs_by_stem_and_continues_after_failure(cli, labelled_images):
    cli("run images a.png --out out --method slic")
    exit_code, output, errors = cli("score out --truth masks --json")
    scores = json.loads(output)
    assert exit_code == 1
    assert "no ground truth with the same stem as out/a_labels.png" in errors
    pairs = (
        [np.array(Image.open(name)) for name in (f"masks/{index}.png", f"out/{index}_labels.png")] for index in range(2)
    )
    expected = [sum(variation_of_information(*pair)) for pair in pairs]
    assert [row["variation_of_information"] for row in scores["results"]] == pytest.approx(expected)
    assert scores["mean"]["variation_of_information"] == pytest.approx(np.mean(expected))
    assert parse_table_rows(cli("score masks/0.png --truth masks/0.png")[1])[0][:4] == [
        "masks/0.png",
        "4",
        "1.000",
        "0.000",
    ]


def test_tune_recipe_scores_above_defaults_and_run_reproduces_score(cli, labelled_images):
    exit_code, output, _ = cli("tune images --out best.toml --seconds 2 --methods gestalt,agglomerative,kmeans")
    best_score = float(parse_table_rows(output)[0][1])
    best_default = max(float(row[2]) for row in parse_table_rows(output))
    assert exit_code == 0
    assert best_score > best_default
    assert cli("run images --out out --recipe best.toml")[0] == 0
    assert json.loads(cli("score out --truth masks --json")[1])["mean"]["covering"] == pytest.approx(
        best_score, abs=5e-4
    )
    assert segstudio.load_recipe("best.toml") == tomllib.loads(Path("best.toml").read_text())


def test_run_flags_override_recipe_with_bom_and_crlf(cli):
    Path("r.toml").write_bytes('\ufeffmethod = "Felzenszwalb"\r\nmin-size = 9\r\nscale = "70" # ünder\r\n'.encode())
    assert cli("run a.png --out . --recipe r.toml --scale 500")[0] == 0
    assert np.array_equal(
        Image.open("a_labels.png"), segstudio.segment("a.png", "felzenszwalb", min_size=9, scale=500).labels
    )


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b'method = "slic"\ncompactnes = 3', "'compactnes'. Did you mean 'compactness'"),
        (b'metod = "slic"\ncompactness = 3', "'metod'. Did you mean 'method'"),
        (b"regions = 3", "names no method"),
        (b"method = slic", "line 1"),
        (b'method = "slic"\nregions = 2.5', "regions must be a whole number"),
        ('method = "slic"'.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_run_reports_invalid_recipe(cli, content, expected_message):
    Path("r.toml").write_bytes(content)
    exit_code, _, errors = cli("run a.png --out out --recipe r.toml")
    assert exit_code == 2
    assert "r.toml" in errors
    assert expected_message in errors
