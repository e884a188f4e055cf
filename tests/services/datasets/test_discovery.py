import cProfile
from pathlib import Path

import pytest
from PIL import Image

import segstudio
from segstudio import SegStudioError
from segstudio.services.compare.result_truths import TruthSet
from segstudio.services.datasets.discovery import find_labelled_images, list_image_names
from segstudio.services.datasets.pairing import pair_by_stem


@pytest.fixture(autouse=True)
def change_to_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_and_pair_files(files, source, truth=None):
    """Create the space-separated `files`, and return the pairs and the unlabelled images as relative paths."""
    for file in map(Path, files.split()):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    dataset = find_labelled_images(Path(source), truth and Path(truth))
    pairs = {
        image.as_posix(): path.absolute().relative_to(Path.cwd()).as_posix() for image, path in dataset.pairs.items()
    }
    return pairs, [image.as_posix() for image in dataset.unlabelled]


@pytest.mark.parametrize(
    ("image", "truth", "source", "truth_argument"),
    [
        ("d/a.jpg", "d/a_labels.png", "d", None),
        ("d/a.b.TIF", "d/A.b_masks.tif", "d", None),
        ("d/a.png", "d/a_mask.png", "d", None),
        ("d/a.jpg", "d/a.mat", "d/a.jpg", None),
        ("d/images/a.png", "d/masks/a.png", "d", None),
        ("d/images/a.png", "d/labels/a.png", "d/images", None),
        ("d/images/train/a.jpg", "d/groundTruth/train/a.mat", "d/images/train", None),
        ("d/a.jpg", "elsewhere/a.png", "d", "elsewhere"),
        ("d/a.jpg", "d/a.png", "d", "d"),
        ("d/a.jpg", "other.png", "d/a.jpg", "other.png"),
    ],
)
def test_find_labelled_images_pairs_common_layouts(image, truth, source, truth_argument):
    assert create_and_pair_files(f"{image} {truth}", source, truth_argument) == ({image: truth}, [])


def test_find_labelled_images_pairs_equal_stems_by_directory():
    files = "d/x/1.png d/x/1_labels.png d/y/1.png d/y/1_labels.png d/y/2.png d/z/1.png"
    assert create_and_pair_files(files, "d") == (
        {"d/x/1.png": "d/x/1_labels.png", "d/y/1.png": "d/y/1_labels.png"},
        ["d/y/2.png", "d/z/1.png"],
    )


def test_find_labelled_images_does_not_share_truth_between_directories():
    files = "d/x/1.png d/x/1_labels.png d/y/1.png"
    assert create_and_pair_files(files, "d") == ({"d/x/1.png": "d/x/1_labels.png"}, ["d/y/1.png"])


def test_find_labelled_images_rejects_two_truths_for_one_image():
    with pytest.raises(SegStudioError, match=r"Both .*a_labels.png and .*a_masks.tif"):
        create_and_pair_files("d/a.png d/a_labels.png d/a_masks.tif", "d")


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("a.jpg", "a_mask.png a_Labels.tif a_cp_masks.png a-labels.png a_overlay.png results/a_plane2_labels.png"),
        ("images/a.jpg masks/b.png", "masks/a.png"),
        ("JPEGImages/a.jpg", "SegmentationClass/a.png SegmentationClassVisualization/a.jpg"),
        ("brain.png brain_regions.png face_mask.png wine_labels.png", ""),
        ("a.tif", "a_mask.tif c_Masks.tif"),
    ],
)
def test_list_image_names_skips_only_masks_of_existing_images(tmp_path, images, masks):
    for file in map(Path, f"{images} {masks}".split()):
        file.parent.mkdir(exist_ok=True)
        file.touch()
    assert list(list_image_names(tmp_path)) == images.split()


def test_pair_by_stem_makes_linear_number_of_calls():
    call_counts = []
    for count in (50, 500):
        expected = {Path(f"out/case{n}/frame_labels.png"): Path(f"truth/case{n}/frame.png") for n in range(count)}
        profile = cProfile.Profile()
        assert profile.runcall(pair_by_stem, list(expected), expected.values()) == expected
        call_counts.append(sum(entry.callcount for entry in profile.getstats()))
    assert call_counts[1] <= 12 * call_counts[0]


@pytest.mark.parametrize("result_path", ["photos/a_labels.png", "photos/a_labels.tiff", "masks/a_labels.tif"])
def test_find_labelled_images_takes_a_method_s_result_only_if_truth_names_it(result_path):
    result_path, image_path = Path(result_path), Path("photos/a.png")
    for path in (result_path, image_path):
        path.parent.mkdir(exist_ok=True)
    Image.linear_gradient("L").save(image_path)
    segstudio.export(segstudio.segment(image_path, "slic"), result_path)
    with pytest.raises(SegStudioError, match=f"{result_path.name} is a method's result"):
        find_labelled_images(Path("photos"))
    assert find_labelled_images(Path("photos"), result_path.parent).pairs == {image_path: result_path}
    Path("photos/a.mat").touch()
    for truth in (None, Path("photos")):
        assert find_labelled_images(Path("photos"), truth).pairs == {image_path: Path("photos/a.mat")}
    assert TruthSet(Path("photos")).find_single_truth(result_path).path == Path("photos/a.mat")


@pytest.mark.parametrize("format_name", ["png", "tiff"])
def test_find_labelled_images_takes_the_exported_objects_of_a_project(format_name):
    Path("photos").mkdir()
    Image.linear_gradient("L").save("photos/a.png")
    with segstudio.open_project("photos") as project:
        project.add_box("a.png", (0, 0, 4, 5), "cell")
        project.export(format_name, "masks", copy_images=False)
    assert [path.parent.name for path in find_labelled_images(Path("photos")).pairs.values()] == ["masks"]
