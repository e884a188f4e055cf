"""The table of an import's preview, with a combo box for each entry whose image is ambiguous."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QComboBox

from segstudio.gui.widgets.basic import set_help_text
from segstudio.gui.widgets.tables import KeyedTable
from segstudio.services.exchange.entry_decoding import ImageMatch

MAX_ROWS = 500

_MAX_COMBO_BOXES = 100
_MAX_CANDIDATES = 200
_RESULT_COLUMN = 2


class MatchTable(KeyedTable):
    """Lists the matches of a preview, errors first, and collects the user's choices in `selected_images`."""

    image_selected = Signal()

    def __init__(self) -> None:
        super().__init__("Preview", "What was found for each image. Problems come first.", is_sortable=False)
        self.selected_images: dict[str, str] = {}
        """The value for `ImportOptions.matches`."""
        self._resolved_matches: dict[str, ImageMatch] = {}
        self.horizontalHeader().setStretchLastSection(True)
        self.setMinimumHeight(130)

    def clear_choices(self) -> None:
        """Discard the choices, which are valid for one annotation path only."""
        self.selected_images.clear()
        self._resolved_matches.clear()

    def set_matches(self, matches: Sequence[ImageMatch], item_noun: str) -> None:
        """Show `matches`, with `item_noun` in the title of their counts.

        An entry whose image has been chosen keeps its combo box, so that the choice can change.
        """
        choice_matches = {match.entry_name: match for match in matches if match.candidate_keys}
        choice_matches |= self._resolved_matches
        other_matches = [match for match in matches if not match.candidate_keys]
        other_matches.sort(key=lambda match: (not match.error_message, match.is_missing))
        rows: list[tuple[str, int | str, str]] = [
            (match.image_name, "", "Ambiguous") for match in choice_matches.values()
        ]
        rows += [(match.image_name, len(match.objects), _format_result(match)) for match in other_matches[:MAX_ROWS]]
        self.set_rows(["Image", f"{item_noun.capitalize()}s", "Result"], dict(enumerate(rows[:MAX_ROWS])))
        for row, match in enumerate(list(choice_matches.values())[:_MAX_COMBO_BOXES]):
            combo_box = self._create_combo_box(match)
            self.item_model.item(row, _RESULT_COLUMN).setText("")
            self.setIndexWidget(self.item_model.index(row, _RESULT_COLUMN), combo_box)
            self.setRowHeight(row, combo_box.sizeHint().height())

    def _create_combo_box(self, match: ImageMatch) -> QComboBox:
        combo_box = QComboBox(placeholderText="Ambiguous: choose the image")
        set_help_text(combo_box, f"Image for {match.image_name}", match.error_message)
        for image_key in match.candidate_keys[:_MAX_CANDIDATES]:
            combo_box.addItem(image_key.path, image_key.path)
        combo_box.addItem("Skip these annotations", "")
        if match.entry_name in self.selected_images:
            combo_box.setCurrentIndex(combo_box.findData(self.selected_images[match.entry_name]))
        combo_box.activated.connect(partial(self._choose_image, match, combo_box))
        return combo_box

    def _choose_image(self, match: ImageMatch, combo_box: QComboBox, index: int) -> None:
        self.selected_images[match.entry_name] = combo_box.itemData(index)
        self._resolved_matches[match.entry_name] = match
        self.image_selected.emit()


def _format_result(match: ImageMatch) -> str:
    if match.error_message:
        return "No such image" if match.is_missing else "See below"
    return "Matched" if match.objects else "Matched, without objects"
