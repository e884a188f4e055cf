"""The list in which the user checks and orders a figure's panels, and edits their captions."""

from collections.abc import Hashable, Sequence
from fnmatch import fnmatchcase

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QPlainTextEdit, QPushButton, QVBoxLayout, QWidget

from segstudio.gui.figures.sources import PanelSource
from segstudio.gui.widgets.basic import create_label, create_row, format_tooltip, set_help_text
from segstudio.services.figures.caption_edits import CaptionEdit
from segstudio.services.figures.captions import find_best_score_lines
from segstudio.services.figures.panels import Caption

_KEY_ROLE = Qt.ItemDataRole.UserRole


class PanelList(QWidget):
    """The sources in the user's order. Check states, order and captions outlive a source that is closed for a while."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._sources: dict[str, PanelSource] = {}
        self._check_states: dict[str, bool] = {}
        self._checked_patterns: Sequence[str] = ("pane *",)
        self._captions: dict[tuple[str, Hashable], CaptionEdit] = {}
        self._custom_order: list[str] = []
        self.list = set_help_text(QListWidget(), "Panels", "Tick the panels of the figure, and drag them into order.")
        self.list.setDragDropMode(QListWidget.DragDropMode.InternalMove)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.caption_editor = set_help_text(
            QPlainTextEdit(tabChangesFocus=True), "Caption", "The selected panel's caption. Its first line is bold."
        )
        self.up_button = self._create_button("Move &up", "Move the selected panel one position earlier.")
        self.down_button = self._create_button("Move dow&n", "Move the selected panel one position later.")
        self.reset_button = self._create_button("&Reset", "Restore the selected panel's default caption.")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(create_label("Panels", "heading"))
        layout.addWidget(self.list, 2)
        layout.addWidget(create_row(self.up_button, self.down_button, has_stretch=True))
        layout.addWidget(create_row(create_label("Caption", "heading"), self.reset_button, has_stretch=True))
        layout.addWidget(self.caption_editor, 1)
        self.list.itemChanged.connect(self._on_item_changed)
        self.list.currentRowChanged.connect(self._show_current_source)
        self.list.model().rowsMoved.connect(self._on_rows_moved)
        self.caption_editor.textChanged.connect(self._on_caption_edited)
        self.up_button.clicked.connect(lambda: self._move_current_row(-1))
        self.down_button.clicked.connect(lambda: self._move_current_row(1))
        self.reset_button.clicked.connect(self._reset_caption)

    def set_sources(self, sources: Sequence[PanelSource]) -> None:
        """List `sources`. Those that the user has not checked or unchecked have their default state."""
        old_keys, current_source = self._list_keys(), self._get_current_source()
        self._sources = {source.key: source for source in sources}
        retained_keys = [key for key in self._custom_order if key in self._sources]
        keys = list(dict.fromkeys([*retained_keys, *self._sources]))
        with QSignalBlocker(self.list):
            if keys != old_keys:
                self.list.clear()
                for key in keys:
                    item = QListWidgetItem(self.list)
                    item.setData(_KEY_ROLE, key)
                    item.setCheckState(Qt.CheckState.Checked if self._is_checked(key) else Qt.CheckState.Unchecked)
                first_pane_key = next((key for key in keys if key.startswith("pane ")), "")
                current_key = current_source.key if current_source and current_source.key in keys else first_pane_key
                self.list.setCurrentRow(keys.index(current_key) if current_key in keys else 0)
            for row, key in enumerate(keys):
                self.list.item(row).setText(self._sources[key].title)
                self.list.item(row).setToolTip(format_tooltip(self._sources[key].title))
        self._show_current_source()

    def reset_check_states(self, checked_patterns: Sequence[str]) -> None:
        """Discard the user's check states and order. A key that matches one of `checked_patterns` starts checked."""
        self._check_states, self._custom_order, self._checked_patterns = {}, [], checked_patterns
        self.set_sources([])
        self.changed.emit()

    def list_checked_sources(self) -> list[PanelSource]:
        """Return the checked sources in order, with the user's captions and the best scores among them in bold."""
        sources = [self._sources[key] for key in self._list_keys() if self._is_checked(key)]
        best_lines = find_best_score_lines(line for source in sources for line in source.caption.score_lines)
        is_numbered = any(source.shows_pane_numbers for source in sources)
        for index, source in enumerate(sources):
            prefix = f"{source.pane_number}: " if is_numbered and source.pane_number else ""
            sources[index] = source._replace(caption=Caption(prefix + self._get_caption(source).text, best_lines))
        return sources

    def _create_button(self, text: str, help_text: str) -> QPushButton:
        button = set_help_text(QPushButton(text, autoDefault=False), text.replace("&", ""), help_text)
        button.setProperty("role", "small")
        return button

    def _list_keys(self) -> list[str]:
        return [self.list.item(row).data(_KEY_ROLE) for row in range(self.list.count())]

    def _is_checked(self, key: str) -> bool:
        return self._check_states.get(key, any(fnmatchcase(key, pattern) for pattern in self._checked_patterns))

    def _get_current_source(self) -> PanelSource | None:
        item = self.list.currentItem()
        return self._sources.get(item.data(_KEY_ROLE)) if item else None

    def _get_caption(self, source: PanelSource) -> Caption:
        edit = self._captions.get((source.key, source.subject))
        return source.caption._replace(text=edit.apply_to(source.caption.text)) if edit else source.caption

    def _show_current_source(self) -> None:
        source, row = self._get_current_source(), self.list.currentRow()
        text = self._get_caption(source).text if source else ""
        if text != self.caption_editor.toPlainText():
            with QSignalBlocker(self.caption_editor):
                self.caption_editor.setPlainText(text)
        self.caption_editor.setEnabled(source is not None)
        self.reset_button.setEnabled(source is not None and text != source.caption.text)
        self.up_button.setEnabled(row > 0)
        self.down_button.setEnabled(0 <= row < self.list.count() - 1)

    def _on_item_changed(self, item: QListWidgetItem) -> None:
        self._check_states[item.data(_KEY_ROLE)] = item.checkState() == Qt.CheckState.Checked
        self.list.setCurrentItem(item)
        self.changed.emit()

    def _on_rows_moved(self) -> None:
        self._custom_order = self._list_keys()
        self._show_current_source()
        self.changed.emit()

    def _on_caption_edited(self) -> None:
        if source := self._get_current_source():
            self._captions[source.key, source.subject] = CaptionEdit(
                source.caption.text, self.caption_editor.toPlainText()
            )
            self._show_current_source()
            self.changed.emit()

    def _reset_caption(self) -> None:
        if source := self._get_current_source():
            self._captions.pop((source.key, source.subject), None)
            self._show_current_source()
            self.changed.emit()

    def _move_current_row(self, offset: int) -> None:
        row, root = self.list.currentRow(), self.list.rootIndex()
        # The destination is the row before which the item is inserted.
        self.list.model().moveRow(root, row, root, row + offset + (offset > 0))
