"""In Annotate, the active pane is segmented only for the commands and tools that use its regions."""

from PIL import Image

from segstudio.gui.state.view_state import WorkspaceMode
from segstudio.services.runs.recipe import Recipe
from tests.annotate_driver import AnnotateDriver
from tests.sample_images import create_disc_image


def test_annotate_segments_only_on_demand(launch, tmp_path):
    for index in range(4):
        Image.fromarray(create_disc_image(60 + index, 80)[0]).save(tmp_path / f"{index}.png")
    app = launch(tmp_path, wait=False, tool_name="brush")
    app.show_recipes(Recipe("slic", {"regions": 12}))
    annotator, pane = AnnotateDriver(app), app.state.comparison.active_pane
    workspace = annotator.workspace
    workspace.show_workspace(WorkspaceMode.ANNOTATE)

    def go_to_next_image():
        workspace.navigator.prefetcher.clear_image()
        workspace.navigator.go_to_offset(1)
        app.wait_until_idle()
        assert pane.run is None

    go_to_next_image()
    assert not workspace.navigator.prefetcher.loaded_image.runs
    app.window.action_registry["annotate.accept_run"].trigger()
    app.wait_until_idle()
    assert len(annotator.masks) == pane.run.result.count > 1

    go_to_next_image()
    annotator.press_shortcuts("S")
    assert pane.is_current

    annotator.press_shortcuts("B")
    go_to_next_image()
    annotator.press_shortcuts("Shift+B")
    assert pane.is_current
