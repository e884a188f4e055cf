"""Review's side list: the suggestions, all objects, the likely mistakes, and each class with its count and sizes."""

from typing import Any, NamedTuple

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, QPointF, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QFrame, QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QWidget

from segstudio.core.text_format import format_count
from segstudio.gui.review.object_cells import MISTAKE_HELP, MISTAKE_TITLES
from segstudio.gui.widgets import theme
from segstudio.gui.widgets.basic import format_tooltip, set_help_text
from segstudio.services.review.listing import AreaSummary, Group, ObjectListing, SuggestionGroup
from segstudio.services.review.suggestion_listing import SuggestionListing

_BAR_WIDTH = 3
_MAX_UNCOLLAPSED_CLASS_COUNT = 8

type ModelIndex = QModelIndex | QPersistentModelIndex


class GroupRow(NamedTuple):
    """A row of the list. A heading has no `object_count`."""

    title: str
    group: Group = None
    object_count: int | None = None
    tooltip: str = ""
    colour: int | None = None
    summary: AreaSummary | None = None


class _GroupModel(QAbstractListModel):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.rows: list[GroupRow] = []

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return len(self.rows)

    def flags(self, index: ModelIndex) -> Qt.ItemFlag:
        is_heading = index.isValid() and self.rows[index.row()].object_count is None
        return Qt.ItemFlag.NoItemFlags if is_heading else super().flags(index)

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        row = self.rows[index.row()]
        if role == Qt.ItemDataRole.ToolTipRole and row.tooltip:
            return format_tooltip(row.tooltip)
        if role == Qt.ItemDataRole.DisplayRole:
            noun = "suggestion" if isinstance(row.group, SuggestionGroup) else "object"
            return row.title if row.object_count is None else f"{row.title}, {format_count(row.object_count, noun)}"
        return None


class _GroupDelegate(QStyledItemDelegate):
    def __init__(self, model: _GroupModel, parent: QWidget) -> None:
        super().__init__(parent)
        self._model, self._line_height = model, parent.fontMetrics().height()

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        row = self._model.rows[index.row()]
        return QSize(0, self._line_height * (2 if row.summary or row.object_count is None else 1) + 8)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        row, colours, line_height = self._model.rows[index.row()], theme.colours, self._line_height
        first_line = QRectF(option.rect.left() + 12, option.rect.top() + 4, option.rect.width() - 22, line_height)
        painter.save()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(colours.accent_soft))
        if row.colour is not None:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(row.colour))
            painter.drawEllipse(QPointF(first_line.left() + 4, first_line.center().y()), 4, 4)
            first_line.adjust(14, 0, 0, 0)
        second_line = first_line.translated(0, line_height)
        painter.setPen(QColor(colours.text if row.object_count else colours.muted))
        if row.object_count is None:
            font = painter.font()
            font.setBold(True)
            painter.setFont(font)
            painter.drawText(second_line, row.title.upper())
        else:
            count_text = f"{row.object_count:,}"
            painter.drawText(first_line, Qt.AlignmentFlag.AlignRight, count_text)
            _draw_elided_text(painter, first_line, option.fontMetrics.horizontalAdvance(count_text), row.title)
        if summary := row.summary:
            painter.setPen(QColor(colours.muted))
            histogram_width = len(summary.histogram) * _BAR_WIDTH
            range_text = f" ({_abbreviate(summary.minimum)} to {_abbreviate(summary.maximum)})" * (
                summary.object_count > 1
            )
            _draw_elided_text(painter, second_line, histogram_width, f"{_abbreviate(summary.median)} px{range_text}")
            left, bottom = second_line.right() - histogram_width, second_line.bottom() - 2
            painter.fillRect(QRectF(left, bottom, histogram_width, 1), QColor(colours.border))
            for bin_index, fraction in enumerate((summary.histogram / summary.histogram.max()).tolist()):
                height = max(round(fraction * (line_height - 4)), fraction > 0)
                bar = QRectF(left + bin_index * _BAR_WIDTH, bottom - height, _BAR_WIDTH - 1, height)
                painter.fillRect(bar, QColor(colours.muted))
        painter.restore()


class GroupList(QListView):
    """Lists the groups of an ObjectListing, and selects the one that it shows."""

    group_selected = Signal(object)
    """Carries the Group that the user chose."""

    def __init__(self) -> None:
        super().__init__()
        set_help_text(self, "Groups", "Choose which objects or suggestions the grid shows.")
        self._model, self._is_syncing = _GroupModel(self), False
        self.setModel(self._model)
        self.setItemDelegate(_GroupDelegate(self._model, self))
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.viewport().setAutoFillBackground(False)
        self.selectionModel().currentChanged.connect(self._on_current_changed)

    @property
    def rows(self) -> list[GroupRow]:
        return self._model.rows

    def show_listing(self, listing: ObjectListing | None, suggestions: SuggestionListing | None, group: Group) -> None:
        """Show the counts of both listings, and select `group`. An empty class is listed only while selected."""
        rows = _create_suggestion_rows(suggestions, group) if suggestions else []
        if listing:
            rows += [GroupRow("Objects")] * bool(rows) + _create_rows(listing, group)
        scroll_position, self._is_syncing = self.verticalScrollBar().value(), True
        self._model.beginResetModel()
        self._model.rows = rows
        self._model.endResetModel()
        self.doItemsLayout()
        indices = (index for index, row in enumerate(rows) if row.group == group and row.object_count is not None)
        self.setCurrentIndex(self._model.index(next(indices, -1)))
        self.verticalScrollBar().setValue(scroll_position)
        self._is_syncing = False

    def _on_current_changed(self, index: QModelIndex) -> None:
        if index.isValid() and not self._is_syncing:
            self.group_selected.emit(self.rows[index.row()].group)


def _create_suggestion_rows(listing: SuggestionListing, selected_group: Group) -> list[GroupRow]:
    """Return the section of suggestions. Unless it is selected, it is omitted if empty, and collapsed if long."""
    is_selected = isinstance(selected_group, SuggestionGroup)
    if not (len(listing.table["id"]) or is_selected):
        return []
    tooltip = f"The pending suggestions of unfinished images, with a score of at least {listing.query.min_score:.2f}."
    counts = listing.class_counts
    is_expanded = is_selected or len(counts) <= _MAX_UNCOLLAPSED_CLASS_COUNT
    return [
        GroupRow("Suggestions"),
        GroupRow("All suggestions", SuggestionGroup(), sum(counts.values()), tooltip),
        *(
            GroupRow(item.name, SuggestionGroup(item.id), counts.get(item.id, 0), tooltip, item.colour)
            for item in sorted(listing.snapshot.classes.values(), key=lambda item: item.position)
            if is_expanded and (item.id in counts or SuggestionGroup(item.id) == selected_group)
        ),
    ]


def _create_rows(listing: ObjectListing, selected_group: Group) -> list[GroupRow]:
    def create_row(title: str, class_id: int | None, colour: int | None) -> GroupRow:
        if (summary := listing.summaries.get(class_id)) is None:
            return GroupRow(title, class_id, 0, colour=colour)
        tooltip = (
            f"{title}: median area {summary.median:,} px, from {summary.minimum:,} to {summary.maximum:,} px.\n"
            "The histogram of areas has the same logarithmic axis for every class."
        )
        return GroupRow(title, class_id, summary.object_count, tooltip, colour, summary)

    classes = sorted(listing.snapshot.classes.values(), key=lambda item: item.position)
    return [
        create_row("All objects", None, None),
        GroupRow("Likely mistakes"),
        *(
            GroupRow(title, mistake, listing.mistake_counts.get(mistake, 0), MISTAKE_HELP[mistake])
            for mistake, title in MISTAKE_TITLES.items()
        ),
        GroupRow("Classes"),
        *(
            create_row(item.name, item.id, item.colour)
            for item in classes
            if item.id in listing.summaries or item.id == selected_group
        ),
    ]


def _draw_elided_text(painter: QPainter, rect: QRectF, reserved_width: int, text: str) -> None:
    width = int(rect.width()) - reserved_width - 6
    painter.drawText(rect, painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, width))


def _abbreviate(value: int) -> str:
    """Return `value` in at most five characters for a typical area, such as "9,500" or "12k"."""
    return f"{value:,}" if value < 10_000 else f"{value / 1e3:.0f}k" if value < 999_500 else f"{value / 1e6:.1f}M"
