"""The parameter form's field for the channel or stain that the methods use."""

from PySide6.QtWidgets import QComboBox, QHBoxLayout, QWidget

from segstudio.core.channel_names import format_channels
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.widgets.basic import create_label, set_help_text
from segstudio.services.runs.channel_choice import find_selected_indices

_MIN_TEXT_LENGTH = 8


class ChannelField(QWidget):
    """A list of the open image's channels and stains by name. It is hidden for an image with one channel."""

    def __init__(self, image_state: ImageState, comparison: ComparisonState) -> None:
        super().__init__()
        self._image_state, self._comparison = image_state, comparison
        self._items: list[tuple[str, str | None]] = []
        self.combo_box = set_help_text(
            QComboBox(),
            "Channels",
            "The channel or stain that every pane uses. With Auto, Nuclei chooses one and other methods use all. "
            "Combine several in the Image tab.",
        )
        self.combo_box.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.combo_box.setMinimumContentsLength(_MIN_TEXT_LENGTH)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(create_label("Channels"))
        layout.addWidget(self.combo_box, 1)
        self.combo_box.activated.connect(lambda index: comparison.set_channels(self._items[index][1]))
        comparison.changed.connect(self._update_items)
        self.hide()

    def _update_items(self) -> None:
        image, names, pane = self._image_state.image, self._image_state.channel_names, self._comparison.active_pane
        channels = pane.recipe.overrides.get("channels")
        self.setVisible(len(names) > 1 or channels is not None)
        automatic_choice = pane.run.result.chosen_values.get("channels") if pane.run and pane.is_current else None
        items: list[tuple[str, str | None]] = [
            (f"Auto: {automatic_choice}" if automatic_choice else "Auto", None),
            *((name, format_channels([index], names)) for index, name in enumerate(names)),
        ]
        current_index = 0
        if channels is not None:
            indices = [
                index for index in (find_selected_indices(image, channels) if image else ()) if index < len(names)
            ]
            if len(indices) != 1:
                items.append((" + ".join(names[index] for index in indices) or channels, channels))
            current_index = indices[0] + 1 if len(indices) == 1 else len(items) - 1
        if items != self._items:
            self._items = items
            self.combo_box.clear()
            self.combo_box.addItems([title for title, _ in items])
        self.combo_box.setCurrentIndex(current_index)
