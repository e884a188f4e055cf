"""The table of an image's channels, with their display colours, visibility and use in segmentation."""

from collections.abc import Sequence

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QColor, QStandardItem, QStandardItemModel
from PySide6.QtWidgets import QAbstractItemView, QColorDialog, QHeaderView

from segstudio.core.channel_names import format_channels
from segstudio.core.palette import convert_to_rgba
from segstudio.engine.features.stains import STAIN_NAMES
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.widgets.basic import create_swatch_icon, format_tooltip
from segstudio.gui.widgets.tables import PlainTable
from segstudio.services.runs.channel_choice import find_selected_indices

_NAME_COLUMN, _VISIBLE_COLUMN, _SEGMENTED_COLUMN = range(3)
_MAX_VISIBLE_ROWS = 6
_STAIN_COLOURS = dict(zip(STAIN_NAMES, (0x4B3F9E, 0xE86FB5, 0x8A5A2B), strict=True))
_CHECKED = Qt.CheckState.Checked
_CHECK_STATES: dict[bool | None, Qt.CheckState] = {True: _CHECKED, False: Qt.CheckState.Unchecked}


class ChannelList(PlainTable):
    """A row for each channel and stain, with checkboxes that show it and include it in segmentation."""

    current_channel_changed = Signal()

    def __init__(self, image_state: ImageState, comparison: ComparisonState, notifier: Notifier) -> None:
        super().__init__("Channels", "Click a channel for its display range, and double-click for its tint.")
        self._image_state, self._comparison, self._notifier = image_state, comparison, notifier
        self._is_updating = False
        self._content_key: object = None
        self.item_model = QStandardItemModel(self)
        self.item_model.setHorizontalHeaderLabels(["Channel", "Show", "Segment"])
        self.item_model.horizontalHeaderItem(_NAME_COLUMN).setTextAlignment(
            Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
        )
        self.setModel(self.item_model)
        self.setIconSize(QSize(12, 12))
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.horizontalHeader().setSectionResizeMode(_NAME_COLUMN, QHeaderView.ResizeMode.Stretch)
        self.item_model.itemChanged.connect(self._on_item_changed)
        self.doubleClicked.connect(lambda index: self.show_colour_dialog() if index.column() == _NAME_COLUMN else None)
        self.selectionModel().currentRowChanged.connect(
            lambda: None if self._is_updating else self.current_channel_changed.emit()
        )
        for signal in (image_state.image_changed, image_state.display_changed, comparison.changed):
            signal.connect(self._update_rows)

    @property
    def current_channel(self) -> int:
        """The index of the current channel, or 0 if there is none or the current row is a stain."""
        return row if (row := self.currentIndex().row()) in self._channel_rows else 0

    @property
    def _channel_rows(self) -> range:
        """The rows of the stored channels, which precede those of the stains."""
        return range(self._image_state.image.channel_count if self._image_state.image else 0)

    def show_colour_dialog(self) -> None:
        """Open a dialog that sets the display colour of the current channel."""
        channel = self.current_channel
        if self.currentIndex().row() > channel:
            self._notifier.show_status("A stain has no tint. Choose a colour channel first.")
            return

        def set_channel_colour(colour: QColor) -> None:
            channel_colours = (
                colour.rgb() & 0xFFFFFF if index == channel else old_colour
                for index, old_colour in enumerate(self._image_state.display.channel_colours)
            )
            self._image_state.set_display(self._image_state.display._replace(channel_colours=tuple(channel_colours)))

        dialog = QColorDialog(QColor(self._image_state.display.channel_colours[channel]), self.window())
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.colorSelected.connect(set_channel_colour)
        dialog.open()

    def _update_rows(self) -> None:
        self._is_updating = True
        image, names = self._image_state.image, self._image_state.channel_names
        channels = self._comparison.active_pane.recipe.overrides.get("channels")
        segmented_indices = find_selected_indices(image, channels) if image and channels else self._channel_rows
        if (content_key := (names, self._image_state.display[:2], segmented_indices)) != self._content_key:
            self._populate_rows(names, segmented_indices)
            self._content_key = content_key
        self._is_updating = False

    def _populate_rows(self, names: tuple[str, ...], segmented_indices: Sequence[int]) -> None:
        """Show a row for each of `names`. The rows of stains have no display settings."""
        display = self._image_state.display
        self.item_model.setRowCount(min(self.item_model.rowCount(), len(names)))
        for row, name in enumerate(names):
            if row == self.item_model.rowCount():
                self.item_model.appendRow([QStandardItem() for _ in range(3)])
            is_channel = row in self._channel_rows
            colour = display.channel_colours[row] if is_channel else _STAIN_COLOURS[name]
            self.item_model.item(row, _NAME_COLUMN).setText(name)
            self.item_model.item(row, _NAME_COLUMN).setToolTip(format_tooltip(name))  # A long name is elided.
            self.item_model.item(row, _NAME_COLUMN).setIcon(create_swatch_icon(convert_to_rgba(colour, 255)[:3]))
            for column, is_checked in (
                (_VISIBLE_COLUMN, display.channel_visibility[row] if is_channel else None),
                (_SEGMENTED_COLUMN, row in segmented_indices),
            ):
                item = self.item_model.item(row, column)
                item.setCheckable(is_checked is not None)
                item.setData(_CHECK_STATES.get(is_checked), Qt.ItemDataRole.CheckStateRole)
        self.setCurrentIndex(
            self.item_model.index(
                max(self.currentIndex().row(), 0), self.currentIndex().column() if self.currentIndex().isValid() else 0
            )
        )
        rows_height = min(len(names), _MAX_VISIBLE_ROWS) * self.verticalHeader().defaultSectionSize()
        self.setFixedHeight(rows_height + self.horizontalHeader().sizeHint().height() + 2)

    def _on_item_changed(self, item: QStandardItem) -> None:
        """Apply the checkboxes in the column of `item`, keeping at least one channel segmented."""
        if self._is_updating:
            return
        # Colour channels and stains cannot be segmented together, so only the rows of the same kind as `item` count.
        is_channel = item.row() in self._channel_rows
        rows = self._channel_rows if is_channel else range(len(self._channel_rows), self.item_model.rowCount())
        checked_rows = [row for row in rows if self.item_model.item(row, item.column()).checkState() == _CHECKED]
        if item.column() == _VISIBLE_COLUMN:
            visibility = tuple(row in checked_rows for row in rows)
            self._image_state.set_display(self._image_state.display._replace(channel_visibility=visibility))
        elif checked_rows == (list(rows) if is_channel else []):
            self._comparison.set_channels(None)
        elif checked_rows:
            self._comparison.set_channels(format_channels(checked_rows, self._image_state.channel_names))
        else:
            item.setCheckState(_CHECKED)
            self._notifier.show_status("At least one channel must be segmented. Tick another first.")
