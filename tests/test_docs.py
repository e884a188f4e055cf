"""The manual's examples run, its menu paths exist, and its links resolve."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import segstudio
from segstudio.engine.registry.methods import METHODS
from segstudio.services.project.project import FILE_NAME
from tests import counting_images
from tests.fake_suggester import install_fake_engine
from tests.fake_tracker import create_frames, create_square, install_fake_tracker, write_stack
from tests.onnx_models import save_pixelwise_model
from tests.plugins.conftest import example_site, uninstall_example  # noqa: F401
from tests.sample_images import create_disc_image, load_sample_pixels
from tests.synthetic_slides import draw_discs, use_small_tiles, write_slide

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
BLOCK_PATTERN = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
BLOCKS = BLOCK_PATTERN.findall(MANUAL)
COMMANDS = [line for _, text in BLOCKS for line in re.findall(r"^segstudio (.*)", text, re.MULTILINE)]

COMMAND_TESTS = {}
"""By test function, the prefixes of the commands that it runs."""


def select_commands(*prefixes):
    """Return a decorator that passes a test the manual's commands that start with `prefixes`, as `commands`."""

    def decorate_test(test):
        COMMAND_TESTS[test] = prefixes
        commands = [command for command in COMMANDS if command.startswith(prefixes)]
        return pytest.mark.parametrize("commands", [commands], ids=[""])(test)

    return decorate_test


@pytest.fixture
def run_command(cli):
    """Return a function that runs a command line, asserts that it succeeds, and returns its standard output."""

    def run_checked(command_line):
        exit_code, output, errors = cli(command_line)
        assert exit_code == 0, errors
        return output

    return run_checked


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_image(path, pixels):
    Path(path).parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(path)


def write_photos(step=4):
    for name in ("photo.jpg", "photos/a.jpg"):
        write_image(name, load_sample_pixels(step=step))


def write_labelled_directory(directory, pixels, labelled_name, *other_names):
    """Write `pixels` under each name, and add their non-zero pixels as an object of the image `labelled_name`."""
    for name in (labelled_name, *other_names):
        write_image(f"{directory}/{name}", pixels)
    with segstudio.open_project(directory) as project:
        project.add_object(labelled_name, pixels > 128, "cat")


def write_grapes(monkeypatch):
    """Write the project `grapes`, whose images have two blobs, with two finished images and the unfinished b.jpg."""
    install_fake_engine(monkeypatch)
    write_labelled_directory("grapes", create_frames(1)[0], "a.jpg", "b.jpg", "c.jpg")
    with segstudio.open_project("grapes") as project:
        project.add_object("c.jpg", create_square(0), "cat")
        for name in ("a.jpg", "c.jpg"):
            project.set_state(name, "done")


def count_objects(directory, name, plane=0):
    with segstudio.open_project(directory) as project:
        return len(project.objects(name, plane))


def test_every_example_has_a_test():
    for prefixes in COMMAND_TESTS.values():
        assert [prefix for prefix in prefixes if not any(command.startswith(prefix) for command in COMMANDS)] == []
    tested_prefixes = tuple(prefix for prefixes in COMMAND_TESTS.values() for prefix in prefixes)
    assert [command for command in COMMANDS if not command.startswith(tested_prefixes)] == []
    assert {language for language, _ in BLOCKS} <= {"", "sh", "python", "toml", "py", "ini"}
    assert [text for language, text in BLOCKS if not language and "import segstudio" in text] == []
    # tests/plugins, tests/io/images/test_registry.py and tests/services/project/test_projects.py run the `py` excerpts.
    excerpt_counts = {page.name: page.read_text(encoding="utf-8").count("```py\n") for page in PAGES}
    assert {name: count for name, count in excerpt_counts.items() if count} == {"plugins.md": 4, "project-format.md": 1}


@pytest.mark.parametrize("example", [text for language, text in BLOCKS if language == "python"], ids=lambda _: "")
def test_python_example_runs(example, monkeypatch):
    write_photos(step=2)
    write_grapes(monkeypatch)
    for name in ("slide.ome.tif", "cells.ome.tif"):
        planes = np.arange(6, dtype=np.uint8).reshape(3, 2, 1, 1) * np.ones((1024, 768), np.uint8)
        if name in example:
            tifffile.imwrite(name, planes, tile=(256, 256), metadata={"axes": "TZYX"})
    namespace = {}
    exec(example, namespace)
    if "detail" in namespace:
        assert np.array_equal(namespace["detail"].pixels, np.full((512, 512, 1), 5))
    elif "similar" in namespace:
        assert (len(namespace["masks"]), len(namespace["similar"]), count_objects("grapes", "b.jpg")) == (2, 1, 2)
    elif "projection" in example:
        assert np.all(namespace["image"].pixels == 2)
    else:
        assert len(np.unique(getattr(namespace["result"], "labels", namespace["result"]))) > 1


@pytest.mark.parametrize("text", [text for language, text in BLOCKS if language == "toml"], ids=lambda _: "")
def test_recipe_example_loads(text):
    Path("recipe.toml").write_text(text)
    assert segstudio.load_recipe("recipe.toml") == tomllib.loads(text)


@select_commands("run photo", "compare photo")
def test_run_and_compare_examples_write_output(commands, run_command):
    write_photos()
    for command in commands:
        run_command(command)
        assert Path(re.search(r"--out (\S+)", command)[1]).exists()
        shutil.rmtree("masks")


@select_commands("run stacks/")
def test_projection_example_writes_labels(commands, run_command):
    Path("stacks").mkdir()
    write_stack("stacks/cells.tif", create_frames(2))
    [command] = commands
    run_command(command)
    assert [path.name for path in Path("results").glob("*.png")] == ["cells_max_labels.png"]


@select_commands("run cells.png")
@pytest.mark.usefixtures("uninstall_example")
def test_plugin_example_writes_bands(commands, run_command):
    write_image("cells.png", load_sample_pixels(step=4))
    [command] = commands
    run_command(command)
    with np.load("masks/cells.npz") as archive:
        assert len(archive["masks"]) == 6


@select_commands("train my_images", "run new_images")
def test_training_example_runs(commands, run_command):
    pixels, labels = create_disc_image(150, 200)
    for name in ("my_images/a.png", "new_images/a.png"):
        write_image(name, pixels)
    write_image("my_images/a_labels.png", labels.astype(np.uint8))
    train_command, segment_command = commands
    run_command(f"{train_command} --steps 3")
    run_command(segment_command)
    assert Path("masks/a_labels.png").is_file()


@select_commands("score masks", "tune photos")
def test_score_and_tune_examples_run(commands, run_command):
    pixels, labels = create_disc_image(60, 80)
    write_image("photos/a.png", pixels)
    for directory in ("masks", "truth"):
        write_image(f"{directory}/a_labels.png", labels.astype(np.uint8))
    score_command, tune_command = commands
    assert json.loads(run_command(f"{score_command} --json"))["mean"]["covering"] == 1
    run_command(f"{tune_command} --methods kmeans --seconds 1")
    assert segstudio.load_recipe("best.toml")["method"] == "kmeans"


@select_commands("count scan.svs")
def test_slide_count_example_counts_discs(commands, run_command, monkeypatch):
    use_small_tiles(monkeypatch)
    write_slide(Path("scan.svs"), draw_discs([(100, 60), (200, 150)], shape=(200, 300))[0])
    [command] = commands
    run_command(command)
    assert json.loads(Path("scan_count/scan_summary.json").read_text())["count"] == 2


@select_commands("count cells")
def test_project_count_examples_classify_objects(commands, run_command):
    counting_images.write_image("cells/a.ome.tif")
    for name, minimum in (("positives", 100), ("stricter", 250)):
        step = f'[[steps]]\ntype = "classify"\ncolumn = "mean_GFP"\nminimum = {minimum}'
        Path(f"{name}.toml").write_text(f'method = "watershed"\nchannels = "1"\n{step}')
    for command, expected_count in zip(commands, (3, 0), strict=True):
        run_command(command)
        with segstudio.open_project("cells") as project:
            assert [record.class_name for record in project.objects("a.ome.tif")].count("positive") == expected_count


@select_commands("suggest grapes")
def test_suggest_examples_store_suggestions_and_objects(commands, run_command, monkeypatch):
    write_grapes(monkeypatch)
    save_pixelwise_model(Path("yolo-seg.onnx"), [[0] * 3, [4] * 3], [0, -6], metadata={"names": ["background", "cat"]})
    learn_command, model_command = commands
    run_command(learn_command)
    with segstudio.open_project("grapes") as project:
        assert len(project.get_suggestions("b.jpg")) == 2
    run_command(model_command)
    assert count_objects("grapes", "b.jpg") == 2


@select_commands("propagate camel", "propagate cells")
def test_propagate_examples_label_other_frames(commands, run_command, monkeypatch):
    install_fake_tracker(monkeypatch)
    frames = create_frames(13)
    write_labelled_directory("camel", create_square(0) * np.uint8(255), "00000.jpg", "00001.jpg")
    Path("cells").mkdir()
    write_stack("cells/stack.tif", frames)
    with segstudio.open_project("cells") as project:
        for plane in (10, 12):
            project.add_object("stack.tif", create_square(plane), "cell", plane=plane)
    for command in commands:
        run_command(command)
    assert count_objects("camel", "00001.jpg") == 1
    with segstudio.open_project("cells") as project:
        assert len(project.get_suggestions("stack.tif", 11)) == 1


@select_commands("export photos", "import photos dataset")
def test_export_and_import_examples_round_trip(commands, run_command):
    write_labelled_directory("photos", create_frames(1)[0], "a.jpg")
    write_labelled_directory("photos", create_frames(2)[1], "b.jpg")
    export_command, preview_command, import_command = commands
    run_command(export_command)
    Path("photos", FILE_NAME).unlink()
    run_command(preview_command)
    assert count_objects("photos", "a.jpg") == 0
    run_command(import_command)
    with segstudio.open_project("photos") as project:
        assert np.array_equal([record.mask for record in project.objects("a.jpg")], create_frames(1) > 0)


@select_commands("export fields")
def test_tile_example_writes_overlapping_tiles(commands, run_command):
    write_labelled_directory("fields", np.full((20, 700), 255, np.uint8), "a.png")
    [command] = commands
    run_command(command)
    assert {path.stem for path in Path("dataset/labels").rglob("*.txt")} == {"a_x0_y0", "a_x576_y0"}


@select_commands("import photos results.json")
def test_results_example_imports_suggestion(commands, run_command):
    write_photos()
    ids = {"images": [{"id": 1, "file_name": "a.jpg"}], "categories": [{"id": 2, "name": "cat"}], "annotations": []}
    Path("instances_val.json").write_text(json.dumps(ids))
    Path("results.json").write_text(json.dumps([{"image_id": 1, "category_id": 2, "score": 0.9, "bbox": [1, 2, 8, 9]}]))
    [command] = commands
    run_command(command)
    with segstudio.open_project("photos") as project:
        assert [record.class_name for record in project.get_suggestions("a.jpg")] == ["cat"]


@select_commands("models")
@pytest.mark.usefixtures("hub")
def test_model_examples_download_and_remove(commands, run_command):
    listing, download_report, removal_report = map(run_command, commands)
    assert ("dinov2" in listing, "is verified" in download_report, "Removed" in removal_report) == (True, True, True)


def list_menu_paths(menu, prefix=""):
    """Yield the path of each item below `menu`, such as "File > Open", without mnemonics and ellipses."""
    for action in menu.actions():
        yield (path := prefix + action.text().replace("&", "").rstrip("…"))
        if action.menu():
            yield from list_menu_paths(action.menu(), f"{path} > ")


def test_documented_menu_paths_exist(app):
    menu_paths = {path for path in list_menu_paths(app.window.menuBar()) if " > " in path and path[-1] != " "}
    text = " ".join(re.sub(r"[*\[\]]", "", MANUAL.replace(PAGES[1].read_text(encoding="utf-8"), "")).split())
    unknown_paths = []
    for match in re.finditer(r"\b(?:File|Edit|View|Segment|Annotate|Help) > ", text):
        mention = text[match.start() : match.start() + 100]
        longest_path = max(filter(mention.startswith, menu_paths), key=len, default="")
        if not longest_path or mention.removeprefix(longest_path).startswith(" > "):
            unknown_paths.append(mention)
    assert unknown_paths == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_readme_links_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in readme] == []


def test_manual_has_section_for_every_method():
    assert [name for name in METHODS if f"\n## {name}\n" not in MANUAL] == []
