"""File > Figure."""

from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtWidgets import QFileDialog

import segstudio
from segstudio.gui.state.settings import WindowSettings
from segstudio.services.runs.recipe import Recipe
from tests.sample_images import create_disc_image


@pytest.fixture
def app(launch, tmp_path):
    pixels, truth = create_disc_image(150, 200)
    Image.fromarray(pixels).save(tmp_path / "discs.png")
    Image.fromarray(truth).save(tmp_path / "discs_labels.png")
    app = launch(tmp_path / "discs.png")
    app.show_recipes(Recipe("slic"), Recipe())
    return app


def open_dialog(app):
    app.press_shortcut("Ctrl+Shift+E")
    app.wait_until_idle()
    return app.window.figure_launcher.dialog


def set_checked(dialog, title, is_checked=True):
    [item, *_] = dialog.panel_list.list.findItems(title, Qt.MatchFlag.MatchStartsWith)
    item.setCheckState(Qt.CheckState.Checked if is_checked else Qt.CheckState.Unchecked)


def save_svg_texts(app, path):
    """Save the figure as the SVG file `path`, and return whether each of its texts is bold, in drawing order."""
    app.click_widget(app.window.figure_launcher.dialog.save_button)
    app.select_file(path)
    elements = ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text")
    return {element.text: "700" in element.get("style") for element in elements}


def test_figure_has_ordered_panels_captions_scores_legend_and_scale_bar(app, tmp_path):
    app.enter_text(app.window.image_panel.pixel_size_field, "2 um")
    app.wait_until_idle()
    app.state.comparison.load_truth(tmp_path / "discs_labels.png")
    app.wait_until_idle()
    app.select_item(app.window.toolbar.view_selector, "Ground truth")
    dialog = open_dialog(app)
    set_checked(dialog, "Reference")
    app.click_widget(dialog.panel_list.up_button)
    dialog.panel_list.caption_editor.setPlainText("$5 <b>or</b> $6")
    dialog.form.check_boxes["has_letters"].click()
    texts = save_svg_texts(app, tmp_path / "figure.svg")
    headings = ["(a) SLIC, balanced", "(b) $5 <b>or</b> $6", "(c) Gestalt, balanced"]
    assert [text for text in texts if text.startswith("(")] == headings
    assert {"Threshold 0.55", "100 µm", "truth", "this run"} <= set(texts)
    truth = create_disc_image(150, 200)[1]
    coverings = [segstudio.score(pane.run.result, truth).covering for pane in app.state.comparison.panes]
    assert [texts[f"Covering {covering:.3f}"] for covering in coverings] == [False, True]
    app.click_widget(dialog.save_button)
    app.select_file(tmp_path / "figure.pdf")
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
    app.click_widget(dialog.save_button)
    assert app.get_dialog(QFileDialog).selectedFiles()[0].endswith("discs_figure1.pdf")
    app.get_dialog(QFileDialog).reject()


def test_figure_copies_zoomed_area_and_remembers_settings(app):
    app.window.pane_grid.camera.fit_box(0, 0, 4, 4)
    dialog = open_dialog(app)
    set_checked(dialog, "Pane 1", False)
    set_checked(dialog, "Pane 2", False)
    app.wait_until_idle()
    assert ("no panels" in dialog.preview.message, dialog.save_button.isEnabled()) == (True, False)
    set_checked(dialog, "Original")
    app.select_item(dialog.form.preset_box, "Slide, 4:3")
    app.select_item(dialog.form.choice_boxes["is_zoomed"], "Current zoom")
    app.select_item(dialog.form.choice_boxes["unit"], "mm")
    assert dialog.form.number_boxes["width"].value() == 254
    app.enter_text(dialog.form.number_boxes["dpi"], "50")
    app.wait_until_idle()
    app.click_widget(dialog.copy_button)
    app.wait_until_idle()
    picture = QGuiApplication.clipboard().image()
    colours = [picture.pixelColor(x, 150).getRgb()[:3] for x in range(150, 350)]
    assert picture.size().toTuple() == (500, 375)
    assert np.abs(np.subtract(colours, create_disc_image(150, 200)[0][0, 0].astype(int))).max() < 30
    app.window.close()
    assert WindowSettings.load().figure_options == dialog.form.options


def test_figure_draws_open_plot_as_vectors(app, tmp_path):
    app.open_explain_page("Feature space")
    dialog = open_dialog(app)
    for title, is_checked in (("Pane 1", False), ("Pane 2", False), ("Plot", True)):
        set_checked(dialog, title, is_checked)
    app.wait_until_idle()
    [source] = dialog.panel_list.list_checked_sources()
    assert source.capture()(None).y_axis.title in save_svg_texts(app, tmp_path / "plot.svg")
    assert "<image" not in (tmp_path / "plot.svg").read_text(encoding="utf-8")


def test_edited_caption_follows_a_replaced_ground_truth(app, tmp_path):
    truth = create_disc_image(150, 200)[1]
    Image.fromarray(np.roll(truth, 40, axis=1)).save(tmp_path / "wrong.png")
    app.state.comparison.load_truth(tmp_path / "wrong.png")
    app.wait_until_idle()
    editor = open_dialog(app).panel_list.caption_editor
    editor.setPlainText(editor.toPlainText().replace("balanced", "too fine").replace("Covering", "Cov."))
    app.state.comparison.load_truth(tmp_path / "discs_labels.png")
    app.wait_until_idle()
    scores = segstudio.score(app.state.comparison.panes[0].run.result, truth)
    expected_texts = {"SLIC, too fine", f"Cov. {scores.covering:.3f}", f"VI {scores.variation_of_information:.3f}"}
    assert expected_texts <= set(save_svg_texts(app, tmp_path / "figure.svg"))


@pytest.mark.parametrize(
    ("method", "page_title", "step_title"),
    [("kmeans", "Iterations", "The seeds"), ("mrf", "Energy", "The k-means labels")],
)
def test_caption_of_an_intermediate_step_names_it_and_omits_the_final_counts(app, method, page_title, step_title):
    app.show_recipes(Recipe(method))
    app.open_explain_page(page_title).slider.setValue(0)
    assert open_dialog(app).panel_list.caption_editor.toPlainText().split("\n")[1:] == [step_title]
    [source] = app.window.figure_launcher.dialog.panel_list.list_checked_sources()
    content = source.capture()(None)
    assert content.overlay is None
    assert content.rgba is app.state.view_state.explain_overlay.rgba


def test_ticks_and_captions_stay_with_their_pane_when_another_is_closed(app):
    app.show_recipes(Recipe("slic"), Recipe("kmeans"), Recipe("felzenszwalb"), Recipe())
    dialog = open_dialog(app)
    set_checked(dialog, "Pane 3", False)
    dialog.panel_list.list.setCurrentRow(2)
    dialog.panel_list.caption_editor.setPlainText("Clusters")
    app.state.comparison.remove_pane(app.state.comparison.panes[0])
    app.wait_until_idle()
    headings = [source.caption.text.split("\n")[0] for source in dialog.panel_list.list_checked_sources()]
    assert headings == ["Clusters", "Gestalt, balanced"]
    app.show_recipes(Recipe("slic"), Recipe("kmeans"), Recipe("felzenszwalb"))
    assert len(dialog.panel_list.list_checked_sources()) == 3


def test_best_score_is_the_best_of_the_ticked_panes(app, tmp_path):
    app.show_recipes(Recipe(), Recipe("slic", {"regions": 20}), Recipe("slic", {"regions": 400}))
    app.state.comparison.load_truth(tmp_path / "discs_labels.png")
    app.wait_until_idle()
    set_checked(open_dialog(app), "Pane 1", False)
    texts = save_svg_texts(app, tmp_path / "figure.svg")
    assert [is_bold for text, is_bold in texts.items() if text.startswith("Covering")] == [True, False]


def test_ground_truth_that_is_named_like_another_image_is_reported(app, tmp_path):
    (tmp_path / "truth").mkdir()
    (tmp_path / "discs.png").copy(tmp_path / "other.png")
    app.state.comparison.load_truth((tmp_path / "discs_labels.png").copy(tmp_path / "truth" / "other.png"))
    app.wait_until_idle()
    assert app.window.status_bar.message_label.text() == "This ground truth is named like other.png, not discs.png."


def test_captions_are_numbered_beside_the_plot_of_the_scores(app, tmp_path):
    app.state.comparison.load_truth(tmp_path / "discs_labels.png")
    app.wait_until_idle()
    set_checked(open_dialog(app), "Plot: Splitting")
    assert {"1: SLIC, balanced", "2: Gestalt, balanced"} <= set(save_svg_texts(app, tmp_path / "figure.svg"))
