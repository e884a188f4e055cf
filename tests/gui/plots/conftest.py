"""Plots shown on their own, without the main window."""

import gc

import pytest
from PySide6.QtWidgets import QApplication, QScrollArea

from tests.driver import assert_no_leaked_widgets


@pytest.fixture
def show_plot(qtbot):
    """Return a function that shows a plot in a scrolling panel. Fail if a top-level widget outlives the panel."""
    gc.disable()  # As the application does.
    panel = QScrollArea()

    def show(plot):
        plot.setFixedSize(400, 300)
        panel.setWidget(plot)
        panel.resize(450, 250)
        panel.show()
        panel.activateWindow()
        qtbot.waitUntil(panel.isActiveWindow)
        QApplication.processEvents()
        return plot

    yield show
    panel.close()
    panel.deleteLater()
    assert_no_leaked_widgets()
