"""The HTML report of `segstudio compare`."""

import base64
import io
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster
from PIL import Image

import segstudio
from tests.sample_images import create_disc_image

NAMES = ["a&b'.png", "c.png"]


class ParsedReport(HTMLParser):
    """The tags with their attributes, and the pieces of text, of the HTML file `path`."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(autouse=True)
def images(cli):
    for directory in ("images", "truth"):
        Path(directory).mkdir()
    for seed, name in enumerate(NAMES):
        pixels, truth = create_disc_image(45, 60)
        noisy = pixels + np.random.default_rng(seed).normal(0, 5 + 20 * seed, pixels.shape)
        Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(f"images/{name}")
        Image.fromarray(truth).save(f"truth/{name}")


def test_report_ranks_methods_and_lists_unreadable_image(cli, tmp_path):
    Path("images/bad.png").write_text("no image")
    Path("truth/bad.png").write_bytes(Path("truth/c.png").read_bytes())
    exit_code, output, errors = cli("compare images --truth truth --out r.html --methods slic,felzenszwalb --jobs 2")
    scores = {
        title: [
            segstudio.score(segstudio.segment(f"images/{name}", title.lower()), f"truth/{name}").covering
            for name in NAMES
        ]
        for title in ("SLIC", "Felzenszwalb")
    }
    report = ParsedReport("r.html")
    assert (exit_code, "bad.png" in errors, "bad.png" in report.texts) == (1, True, True)
    for rank, title in enumerate(sorted(scores, key=lambda title: -np.mean(scores[title])), 1):
        index = report.texts.index(f"{title}, balanced")
        assert report.texts[index - 1 : index + 2 : 2] == [str(rank), f"{np.mean(scores[title]):.3f}"]
        assert title in output.splitlines()[rank]
        index = report.texts.index(f"{rank}. {title}, balanced: worst images")
        assert next(filter(None, report.texts[index + 1 :])) == NAMES[np.argmin(scores[title])]
    sources = [attributes["src"] for _, attributes in report.tags if "src" in attributes]
    jpegs = [base64.b64decode(source.removeprefix("data:image/jpeg;base64,")) for source in sources]
    assert [Image.open(io.BytesIO(jpeg)).width for jpeg in jpegs] == [720] * 4
    assert all(attributes.get("href", "#").startswith("#") and tag != "script" for tag, attributes in report.tags)
    assert str(tmp_path) not in (text := Path("r.html").read_text(encoding="utf-8"))
    assert NAMES[0] not in text


def test_report_without_truth_on_cluster_ranks_by_explained_variance(cli):
    Path("images/c.png").unlink()
    Path("truth").rename("unrelated")
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp://", dashboard_address=None, host="127.0.0.1", scheduler_port=0
    ) as cluster:
        exit_code, output, _ = cli(
            f"compare images --out r.html --methods slic --scheduler {cluster.scheduler_address}"
        )
        assert cluster.scheduler.n_tasks == 2
    expected = segstudio.score(segstudio.segment(f"images/{NAMES[0]}", "slic")).explained_variance
    assert (exit_code, f"{expected:.3f}" in output) == (0, True)
    assert "does not measure accuracy" in " ".join(ParsedReport("r.html").texts)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--out r.png", "must end in .html"), ("--out r.html --rank-by dice", "needs --truth")],
)
def test_report_rejects_invalid_arguments(cli, arguments, message):
    Path("truth").rename("unrelated")
    exit_code, _, errors = cli(f"compare images {arguments}")
    assert (exit_code, message in errors, list(Path().glob("r.*"))) == (2, True, [])


@pytest.mark.parametrize("shape", [(1, 400), (400, 1)])
def test_report_draws_image_of_extreme_shape(cli, shape):
    for directory in ("images", "truth"):
        Image.fromarray((np.arange(400) // 200).astype(np.uint8).reshape(shape)).save(f"{directory}/c.png")
    assert cli("compare images/c.png --truth truth/c.png --out r.html --methods slic --view errors")[::2] == (0, "")
    assert "One image gives no confidence interval" in " ".join(ParsedReport("r.html").texts)


def test_report_omits_the_level_of_a_method_whose_count_is_matched(cli):
    output = cli("compare images --truth truth --out r.html --methods slic,felzenszwalb --count 9")[1]
    assert ("SLIC" in output, "balanced" in output) == (True, False)
