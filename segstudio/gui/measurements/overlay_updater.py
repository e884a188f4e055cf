"""Showing the steps on the image: each region's class, and the region that limits counting."""

from collections.abc import Hashable

import numpy as np
from PySide6.QtCore import QObject

from segstudio.gui.measurements.region_drawing import RegionDrawer
from segstudio.gui.measurements.rows import choose_class_colours
from segstudio.gui.measurements.source import RowSource
from segstudio.gui.state.analysis_overlay import AnalysisOverlay
from segstudio.gui.state.app_state import AppState
from segstudio.services.runs.steps import RegionLimit, list_class_names

_OPAQUE_ALPHA = 0xFF000000


class OverlayUpdater(QObject):
    """Sets the view state's AnalysisOverlay from the active pane, whether or not the panel is open."""

    def __init__(self, state: AppState, source: RowSource, drawer: RegionDrawer, parent: QObject) -> None:
        super().__init__(parent)
        self._state, self._source, self._drawer = state, source, drawer
        self._inputs: Hashable = None, (), ()
        for signal in (state.comparison.changed, drawer.changed):
            signal.connect(self._update_overlay)

    def _update_overlay(self) -> None:
        pane = self._state.comparison.active_pane
        # In Annotate, a deleted object would leave its coloured region behind.
        run = (
            pane.run if pane.run and pane.run.result.class_names and not self._state.view_state.is_annotating else None
        )
        polygons = [step.vertices for step in pane.recipe.steps if isinstance(step, RegionLimit)]
        if self._drawer.is_drawing:
            polygons = [tuple(self._drawer.vertices)] if self._drawer.vertices else []
        classes = self._source.project_classes if run else []
        if (inputs := (run, tuple(polygons), tuple(classes))) == self._inputs:
            return
        self._inputs, label_colours = inputs, None
        if run:
            colours = choose_class_colours(classes, list_class_names(run.recipe.steps))
            argb_colours = {name: colour | _OPAQUE_ALPHA for name, colour in colours.items()}
            label_colours = np.array(
                [0, *(argb_colours.get(name, 0) for name in run.result.class_names or ())], np.uint32
            )
        overlay = AnalysisOverlay(run.result.partition if run else None, label_colours, tuple(map(np.array, polygons)))
        self._state.view_state.set_analysis_overlay(overlay)
