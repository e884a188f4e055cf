"""Tests of the JSON encoding of the window settings and of a project's layout setting."""

import json

import pytest

from segstudio import paths
from segstudio.core.records import ImageKey
from segstudio.gui.state.settings import WindowSettings
from segstudio.services.project.saved_layout import SavedLayout
from segstudio.services.runs.recipe import Recipe

NON_UTF8_NAME = "caf\udce9.png"


def test_settings_round_trip_non_utf8_paths():
    stored = {"last_image": NON_UTF8_NAME, "recent": [NON_UTF8_NAME], "projects": {NON_UTF8_NAME: NON_UTF8_NAME}}
    (path := paths.get_settings_directory() / "window.json").write_text(json.dumps(stored))
    WindowSettings.load().save()
    assert json.loads(path.read_text()).items() >= stored.items()


@pytest.mark.parametrize("text", ["[]", "null", '"theme"', '{"opacity": 2, "last_plane": true, "recent": {}}'])
def test_settings_use_defaults_for_invalid_json_types(text):
    (paths.get_settings_directory() / "window.json").write_text(text)
    assert WindowSettings.load() == WindowSettings()


@pytest.mark.parametrize("value", ["\udce9", [None], [NON_UTF8_NAME, "\udce9"], 0.5])
@pytest.mark.parametrize(("index", "key"), list(enumerate(["recipes", "active", "columns", "place", "annotating"])))
def test_layout_keeps_other_fields_if_one_is_invalid(index, key, value):
    layout = SavedLayout((Recipe("slic"),), 0, 2, ImageKey(NON_UTF8_NAME, 3), True)
    expected = SavedLayout(*layout[:index], SavedLayout()[index], *layout[index + 1 :])
    assert SavedLayout.from_json(json.dumps(json.loads(layout.to_json()) | {key: value})) == expected


def test_layout_round_trips_recipe_with_model_path(tmp_path):
    layout = SavedLayout((Recipe("gestalt", {"model": str(tmp_path / NON_UTF8_NAME)}),))
    assert SavedLayout.from_json(layout.to_json()) == layout
