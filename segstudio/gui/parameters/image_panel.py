"""The panel of image settings."""

import math
import sys
from functools import partial

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QFrame, QPushButton, QScrollArea, QVBoxLayout, QWidget

from segstudio.core.errors import ParameterError
from segstudio.core.image import Image
from segstudio.core.intensity_range import IntensityRange
from segstudio.core.pixel_size import PixelSize
from segstudio.engine.measure.histograms import IntensityHistogram, compute_intensity_histograms
from segstudio.gui.parameters.channel_list import ChannelList
from segstudio.gui.plots.levels import LevelsPlot
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.state.app_state import AppState
from segstudio.gui.widgets.basic import NumberBox, TextBox, create_label, create_row, set_help_text


class ImagePanel(QScrollArea):
    """Edits the open image's channels, display range and pixel size."""

    def __init__(self, state: AppState, project_controller: ProjectController) -> None:
        super().__init__(widgetResizable=True)
        self._state, self._project_controller = state, project_controller
        self._histograms: tuple[Image, list[IntensityHistogram]] | None = None
        self._range_title = create_label(role="title")
        self.channel_list = ChannelList(state.image_state, state.comparison, state.notifier)
        self.histogram_plot = LevelsPlot()
        self.black_box, self.white_box = (
            set_help_text(NumberBox(), title, f"The stored value that shows as {title.lower()}.")
            for title in ("Black", "White")
        )
        self.auto_range_button = set_help_text(
            QPushButton("Auto"), "Automatic range", "Go back to the range that suits the image."
        )
        self.colour_button = set_help_text(
            QPushButton("Tint…"), "Tint", "Choose the colour in which this channel shows."
        )
        self.pixel_size_field = set_help_text(
            TextBox(placeholderText="Unknown; type e.g. 0.65 um"),
            "Pixel size",
            "Enables a scale bar, and areas and lengths in that unit. Clear it to use the size stored in the file.",
        )
        self.directory_checkbox = set_help_text(
            QCheckBox("Also for the folder"), "Also for the folder", "For this folder's images that state no size."
        )
        self._build_layout()
        self.channel_list.current_channel_changed.connect(self._show_display_range)
        self.histogram_plot.range_dragged.connect(self._set_display_range)
        for box in (self.black_box, self.white_box):
            box.valueChanged.connect(lambda: self._set_display_range(self.black_box.value(), self.white_box.value()))
        self.auto_range_button.clicked.connect(
            lambda: state.image_state.set_display(state.image_state.display._replace(intensity_range=None))
        )
        self.colour_button.clicked.connect(self.channel_list.show_colour_dialog)
        self.pixel_size_field.editingFinished.connect(
            lambda: self._save_pixel_size() if self.pixel_size_field.isModified() else None
        )
        self.directory_checkbox.clicked.connect(self._save_pixel_size)
        state.image_state.display_changed.connect(self._show_display_range)
        state.image_state.image_changed.connect(self._show_image)
        self._show_image()

    def showEvent(self, event: QShowEvent) -> None:
        self._request_histograms()

    def _build_layout(self) -> None:
        layout = QVBoxLayout(content := QWidget())
        layout.setContentsMargins(12, 10, 12, 12)
        layout.setSpacing(7)
        for box in (self.black_box, self.white_box):
            box.setButtonSymbols(NumberBox.ButtonSymbols.NoButtons)
            box.setMinimumWidth(40)
            box.setKeyboardTracking(False)
        for widget in (
            self.channel_list,
            self._range_title,
            self.histogram_plot,
            create_row(self.black_box, self.white_box),
            create_row(self.auto_range_button, self.colour_button),
            create_label("For viewing; results stay the same.", "muted"),
            create_label("Pixel size", "title"),
            self.pixel_size_field,
            self.directory_checkbox,
        ):
            layout.addWidget(widget)
        layout.insertSpacing(layout.indexOf(self.pixel_size_field) - 1, 8)
        layout.addStretch()
        self.setWidget(content)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def _show_image(self) -> None:
        image = self._state.image_state.plane
        self._histograms = None
        self.setEnabled(image is not None)
        self.channel_list.setVisible(image is not None and image.channel_count > 1)
        if image:
            self.pixel_size_field.setText(str(image.pixel_size or ""))
            self.pixel_size_field.setEnabled(image.path is not None)
            self.directory_checkbox.setEnabled(image.path is not None and image.pixel_size is not None)
            self.directory_checkbox.setChecked(self._project_controller.pixel_size_overrides.has_directory_size(image))
            self._request_histograms()
        self._show_display_range()

    def _request_histograms(self) -> None:
        """Start a job that computes the intensity histograms, if the panel is visible and has none."""

        def set_histograms(image: Image, histograms: list[IntensityHistogram]) -> None:
            self._histograms = image, histograms
            self._show_display_range()

        if (image := self._state.image_state.image) and self._histograms is None and self.isVisible():
            self._state.jobs.submit_job(
                self,
                "",
                lambda _: compute_intensity_histograms(image),
                partial(set_histograms, image),
                self._state.notifier.show_error,
            )

    def _show_display_range(self) -> None:
        if (image := self._state.image_state.image) is None:
            return
        display = self._state.image_state.display
        channel = self.channel_list.current_channel if image.is_multichannel else 0
        black, white = (bounds[channel] for bounds in display.intensity_range or image.intensity_range)
        self._range_title.setText(
            f"Display range of {image.channel_names[channel]}" if image.is_multichannel else "Display range"
        )
        self.histogram_plot.show_levels(self._histograms[1][channel] if self._histograms else None, black, white)
        self.auto_range_button.setEnabled(display.intensity_range is not None)
        range_width = min(white - black, sys.float_info.max)
        decimals = max(3 - math.floor(math.log10(range_width)), 0) if image.pixels.dtype.kind == "f" else 0
        max_magnitude = min(1000.0 * max(abs(black), abs(white), 1000), sys.float_info.max)
        for box, value in ((self.black_box, black), (self.white_box, white)):
            with QSignalBlocker(box):
                box.setDecimals(decimals)
                box.setRange(-max_magnitude, max_magnitude)
                box.setValue(float(value))

    def _set_display_range(self, black: float, white: float) -> None:
        """Set the display range of the current channel, unless `black` is not below `white`.

        The channels of an RGB image share one range, which preserves the colour balance.
        """
        state, image = self._state, self._state.image_state.image
        black, white = (round(bound, self.black_box.decimals()) for bound in (black, white))
        if image and black < white:
            channel_indices = (
                [self.channel_list.current_channel] if image.is_multichannel else range(image.channel_count)
            )
            old_and_new = zip(
                state.image_state.display.intensity_range or image.intensity_range, (black, white), strict=True
            )
            range_bounds = (
                tuple(
                    new_bound if index in channel_indices else old_bound for index, old_bound in enumerate(old_bounds)
                )
                for old_bounds, new_bound in old_and_new
            )
            state.image_state.set_display(
                state.image_state.display._replace(intensity_range=IntensityRange(*range_bounds))
            )
        self._show_display_range()

    def _save_pixel_size(self) -> None:
        """Save the typed pixel size for the image, and for its directory if that is checked.

        A number without a unit keeps the image's current unit.
        """
        image = self._state.image_state.plane
        size_text = self.pixel_size_field.text().strip()
        if image is None or image.path is None:
            return
        if image.pixel_size and size_text[-1:].isdigit():
            size_text += f" {image.pixel_size.unit}"
        try:
            size = PixelSize.parse(size_text) if size_text else None
        except ParameterError as error:
            self.pixel_size_field.setText(str(image.pixel_size or ""))
            self._state.notifier.show_error(error)
            return
        overrides = self._project_controller.pixel_size_overrides
        size_texts = {str(image.path): size_text}
        if self.directory_checkbox.isChecked():
            size_texts |= dict.fromkeys(overrides.list_paths_sharing_size(image.path.parent), size_text)
        elif overrides.has_directory_size(image):
            size_texts[str(image.path.parent)] = ""
        self.pixel_size_field.setModified(False)
        is_correction = image.pixel_size is not None and str(size) != str(image.pixel_size)
        self._project_controller.set_pixel_sizes(size_texts, is_correction)
