"""The outlines, layout, formats and ranking of figures and reports."""

import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from matplotlib import font_manager
from PIL import Image as PillowImage
from scipy import stats

from segstudio.core.errors import ExportError
from segstudio.core.image import Image
from segstudio.engine.rendering.display_pyramid import DisplayPyramid
from segstudio.engine.runtime.context import RunContext
from segstudio.services.figures.caption_edits import CaptionEdit
from segstudio.services.figures.captions import build_captions, format_parameters
from segstudio.services.figures.figure import Figure
from segstudio.services.figures.layout import compute_layout
from segstudio.services.figures.options import SIZE_PRESETS, FigureOptions
from segstudio.services.figures.outlines import trace_outlines
from segstudio.services.figures.panels import Caption, ImageContent, Panel
from segstudio.services.figures.ranking import rank_methods
from segstudio.services.figures.text import measure_text
from segstudio.services.runs.recipe import Recipe
from segstudio.services.runs.run import Run
from tests.sample_images import create_disc_image

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def content():
    image = Image(create_disc_image(60, 80)[0])
    pyramid = DisplayPyramid(image, RunContext())
    return ImageContent(pyramid, Run.from_recipe(image, pyramid, Recipe("felzenszwalb"), None, RunContext()).overlay)


def trace_lines(labels):
    [(_, vertices, is_start)] = trace_outlines(labels, np.ones_like(labels))
    return np.split(vertices, np.flatnonzero(is_start)[1:])


def test_trace_outlines_keeps_rectangle_exact():
    labels = np.zeros((20, 30), np.int32)
    labels[4:12, 5:25] = 1
    [line] = trace_lines(labels)
    assert shapely.Polygon(line).equals(shapely.box(5, 4, 25, 12))


def test_trace_outlines_smooths_disc_to_its_circumference():
    rows, columns = np.indices((100, 100)) + 0.5
    [line] = trace_lines((np.hypot(rows - 50, columns - 50) < 40).astype(np.int32))
    assert np.abs(np.hypot(*(line - 50).T) - 40).max() < 0.6
    assert shapely.LineString(line).length == pytest.approx(2 * np.pi * 40, rel=0.01)


def test_trace_outlines_of_one_region_is_empty():
    assert not list(trace_outlines(np.ones((1, 5), np.int32), np.ones((1, 5), np.uint32)))


@pytest.mark.parametrize("preset", SIZE_PRESETS.values())
@pytest.mark.parametrize("panel_count", [1, 3, 7])
def test_layout_keeps_panels_and_text_apart_and_inside(content, preset, panel_count):
    panels = [Panel(content, Caption("Heading\nFeature sigma (σ) 2.8, " + "W" * 22))] * panel_count
    layout = compute_layout(panels, FigureOptions(*preset, has_letters=True), "Title", "Footer", {"merged": 0})
    boxes = [shapely.box(x, y, x + width, y + height) for x, y, width, height in layout.panel_rectangles]
    boxes += [
        shapely.box(x, y, x + measure_text(text, size, is_bold), y + size)
        for x, y, text, size, is_bold, _ in layout.text_lines
    ]
    assert shapely.box(0, 0, layout.width, layout.height).contains(union := shapely.union_all(boxes))
    assert union.area == pytest.approx(sum(box.area for box in boxes))
    assert all(box.width / box.height == pytest.approx(80 / 60) for box in layout.panel_rectangles)


@pytest.mark.parametrize(("panel_count", "is_reduced"), [(3, False), (9, True)])
def test_layout_reduces_caption_font_only_on_crowded_slide(content, panel_count, is_reduced):
    text = "Agglomerative\n21 regions\nCovering 0.572\nVI 1.826\nBoundary F 0.696\nLinkage Average, Features Lab"
    layout = compute_layout([Panel(content, Caption(text))] * panel_count, FigureOptions(), "", "", {})
    assert (layout.text_lines[0].text, layout.text_lines[0].font_size < 16) == ("Agglomerative", is_reduced)
    assert layout.panel_rectangles[0].width > layout.width / 6


def test_figure_png_has_exact_size_dpi_and_background(content):
    options = FigureOptions(333, 217, "px", 150, 8, is_dark=True)
    picture = PillowImage.open(io.BytesIO(Figure([Panel(content)], options).encode("png", RunContext())))
    assert (picture.size, round(picture.info["dpi"][0])) == ((333, 217), 150)
    assert max(picture.getpixel((0, 0))[:3]) < 40


def test_figure_svg_has_vector_outlines_and_literal_text(content):
    text = r"$\frac{a$ <b>&amp;"
    figure = Figure([Panel(content, Caption(f"{text}\na\x00b"))], FigureOptions(100, 0, "mm", 100, 8), "$x^2$")
    root = ElementTree.fromstring(data := figure.encode("svg", RunContext()))
    assert [element.text for element in root.iter(f"{SVG}text")] == ["$x^2$", text, "a b"]
    assert float(root.get("width").removesuffix("pt")) == pytest.approx(100 / 25.4 * 72)
    assert any("stroke: #ffe14d" in path.get("style", "") for path in root.iter(f"{SVG}path"))
    assert data == figure.encode("svg", RunContext())


def test_figure_pdf_embeds_font_and_one_image(content):
    data = Figure([Panel(content, Caption("A"))], FigureOptions(85, 0, "mm", 72, 7)).encode("pdf", RunContext())
    assert (b"/FontFile2" in data, b"/ToUnicode" in data, len(re.findall(rb"/Subtype /Image", data))) == (True, True, 1)


@pytest.mark.parametrize(
    ("options", "message"), [(FigureOptions(50, 50), "do not fit"), (FigureOptions(9000, 9000, "mm"), "100 megapixels")]
)
def test_figure_rejects_impossible_size_and_writes_nothing(content, tmp_path, options, message):
    with pytest.raises(ExportError, match=message):
        Figure([Panel(content, Caption("A"))], options).write(tmp_path / "a.png", RunContext())
    assert not list(tmp_path.iterdir())


def test_captions_of_one_method_name_the_differing_parameter_and_omit_unused_weights(content):
    image = Image(content.pyramid.colours)
    recipes = [Recipe("grouping", {"regions": 3, "factor": factor}) for factor in ("closure", "proximity")]
    runs = [Run.from_recipe(image, content.pyramid, recipe, None, RunContext()) for recipe in recipes]
    titles = [caption.text.splitlines()[0] for caption in build_captions(runs)]
    assert titles == ["Gestalt factors: Factor Closure", "Gestalt factors: Factor Proximity"]
    assert format_parameters(runs[0]) == "Regions 3, Factor Closure, Closure 1"


@pytest.mark.parametrize(
    ("method", "overrides", "name", "values", "expected"),
    [
        ("gestalt", {}, "regions", (3, 2), "Gestalt: Regions 3"),
        ("grouping", {"regions": 3}, "factor", ("closure", "proximity"), "Gestalt factors: Factor Closure\n3 regions"),
    ],
)
def test_caption_has_each_value_once(content, method, overrides, name, values, expected):
    recipes = [Recipe(method, overrides | {name: value}) for value in values]
    image = Image(content.pyramid.colours)
    runs = [Run.from_recipe(image, content.pyramid, recipe, None, RunContext()) for recipe in recipes]
    assert build_captions(runs)[0].text == expected


def test_caption_omits_unfiltered_count_and_pane_omits_it_if_unchanged(content):
    image = Image(np.random.default_rng(0).integers(0, 255, content.pyramid.colours.shape, np.uint8))
    filtered_run, unfiltered_run = (
        Run.from_recipe(image, content.pyramid, Recipe("meanshift", {"min_size": size}), None, RunContext())
        for size in (50, 0)
    )
    assert filtered_run.size_filter_text == f"{unfiltered_run.result.count:,} before the size filter"
    assert unfiltered_run.size_filter_text == ""
    assert "size filter" not in build_captions([filtered_run])[0].text


def test_format_parameters_uses_form_labels(content):
    recipe = Recipe("felzenszwalb", {"min_size": 12, "features": "rgb+lab"})
    run = Run.from_recipe(Image(content.pyramid.colours), content.pyramid, recipe, None, RunContext())
    assert format_parameters(run).endswith("Smallest region 12 px, Features RGB + Lab")


def test_rank_methods_matches_scipy_and_pairs_differences():
    rng = np.random.default_rng(1)
    scores = rng.random((60, 1)) + rng.normal([0, 0.02], 0.01, (60, 2))
    best, second = rank_methods(scores, np.ones(60), higher_is_better=True)
    assert (best.column, best.difference) == (1, (0, 0, 0))
    for estimate, values in ((best.score, scores[:, 1]), (second.difference, scores[:, 0] - scores[:, 1])):
        low, high = stats.ttest_1samp(values, 0).confidence_interval()
        assert estimate == pytest.approx((values.mean(), low, high))
    assert rank_methods(scores, np.ones(60), higher_is_better=False)[0].column == 0


def test_rank_methods_intervals_have_nominal_coverage_for_few_images():
    rng = np.random.default_rng(0)
    rankings = [rank_methods(rng.normal(size=(4, 5)), rng.integers(4, 7, 4).astype(float), True) for _ in range(400)]

    covers_zero = [method.score.low <= 0 <= method.score.high for ranking in rankings for method in ranking]
    has_false_difference = [any(method.difference.high < 0 for method in ranking) for ranking in rankings]

    assert np.mean(covers_zero) == pytest.approx(0.95, abs=0.015)
    assert np.mean(has_false_difference) <= 0.05


def test_figure_draws_chinese_title_with_system_font(content, caplog):
    if not {"Noto Sans CJK JP", "Droid Sans Fallback", "Microsoft YaHei"} & set(font_manager.get_font_names()):
        pytest.skip("No Chinese font is installed.")
    options = FigureOptions(width=300, height=0)
    first, second = (Figure([Panel(content)], options, title).encode("png", RunContext()) for title in ("细胞", "组织"))

    assert first != second
    assert b"LastResort" not in Figure([Panel(content)], options, "细胞").encode("pdf", RunContext())
    assert not caplog.records


@pytest.mark.parametrize(("panel_count", "expected_counts"), [(9, [5, 4]), (10, [5, 5])])
def test_automatic_columns_fill_the_rows_evenly(panel_count, expected_counts):
    portrait = ImageContent(DisplayPyramid(Image(create_disc_image(90, 60)[0]), RunContext()))
    layout = compute_layout([Panel(portrait, Caption("A\nB\nC\nD\nE"))] * panel_count, FigureOptions(), "", "", {})
    assert np.unique([box.top for box in layout.panel_rectangles], return_counts=True)[1].tolist() == expected_counts


@pytest.mark.parametrize(
    ("generated_text", "expected_text"),
    [
        (
            "SLIC\n12 regions\nCovering 0.282\nVI 4.291",
            "Mine\n12 regions, not 112 regions\nCovering 0.282\n\nVI of 4.291",
        ),
        (
            "SLIC\n9 regions\nCovering 0.500\nVI 0.282",
            "Mine\n9 regions, not 112 regions\nCovering 0.500\n\nVI of 0.282",
        ),
        ("SLIC\n12 regions\nRadius 2", "Mine\n12 regions, not 112 regions\n\nVI of ?\nRadius 2"),
    ],
)
def test_caption_edit_keeps_typed_text_and_updates_generated_values(generated_text, expected_text):
    edit = CaptionEdit(
        "SLIC\n12 regions\nCovering 0.282\nVI 4.291", "Mine\n12 regions, not 112 regions\nCovering 0.282\n\nVI of 4.291"
    )
    assert edit.apply_to(generated_text) == expected_text
