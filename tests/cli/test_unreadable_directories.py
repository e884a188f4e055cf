"""Input directories that cannot be listed."""

from pathlib import Path

import pytest

import segstudio
from tests.faults import deny_listing
from tests.services.exchange.helpers import annotate_image, create_box_mask


@pytest.fixture(autouse=True)
def dataset(cli):
    Path("photos").mkdir()
    with segstudio.open_project("photos") as project:
        for name in ("a.png", "locked/b.png"):
            annotate_image(project, name, [create_box_mask(1, 1, 5, 5)])
        project.export("png", "truth")
        project.export("png", "results")
        project.export("geojson", "shapes", images="a.png")


@pytest.mark.parametrize(
    ("command_line", "directory", "expected_output"),
    [
        ("run photos --out out --method slic", "photos/locked", "1 image segmented"),
        ("run photos a.png --out out --method slic", "photos", "1 image segmented"),
        ("score results --truth truth", "results/locked", "a_labels.png"),
        ("score results --truth truth", "truth/locked", ""),
        ("tune photos --truth truth --out out.toml", "photos/locked", ""),
        ("tune photos --truth truth --out out.toml", "truth/locked", ""),
        ("train photos --truth truth --out out.npz", "photos/locked", ""),
        ("export photos --format coco --out out", "photos/locked", "2 objects"),
        ("import photos shapes", "photos/locked", "on 1 image"),
        ("import photos truth", "truth/locked", ""),
    ],
)
def test_command_reports_unreadable_directory(cli, monkeypatch, command_line, directory, expected_output):
    deny_listing(monkeypatch, directory)
    exit_code, output, errors = cli(command_line)
    [message] = errors.splitlines()
    assert exit_code == 1
    assert message.endswith(f"{Path(directory)}: Permission denied.")
    assert expected_output in output if expected_output else output == ""
