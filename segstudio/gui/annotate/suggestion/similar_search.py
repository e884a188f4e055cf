"""Find similar: suggestions that resemble some example objects, ranked again when a rejection is added or undone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from segstudio.core.errors import SegStudioError
from segstudio.core.mask import Mask
from segstudio.core.records import DEFAULT_MIN_SCORE, FINISHED_STATUSES, ObjectRecord, SuggestionState
from segstudio.core.slide import Plane, PlaneRegion, Slide
from segstudio.core.text_format import format_count
from segstudio.engine.masks.region_selection import BoxF
from segstudio.engine.runtime.context import RunContext
from segstudio.engine.suggestion.types import Suggestion
from segstudio.gui.annotate.editor import Editor
from segstudio.gui.annotate.suggestion.shown_suggestions import ShownSuggestions
from segstudio.gui.state.app_state import AppState
from segstudio.services.project.image_edits import ImageChange
from segstudio.services.suggestion import edits
from segstudio.services.suggestion.slide_search import SlideScale, ViewTooLargeError, choose_search_region

if TYPE_CHECKING:
    from segstudio.services.suggestion.similar_objects import Finder

_MODEL_NAME = "find similar"


@dataclass
class _Search:
    image: Plane
    examples: Sequence[ObjectRecord]
    previous_min_score: float
    """The score threshold to restore when the search ends."""
    region: PlaneRegion | None
    """The part of a slide to search."""
    negatives: list[Mask] | None = None
    """Those of the latest job."""
    finder: Finder | None = None
    """None until the first result is stored."""

    @property
    def class_id(self) -> int:
        return self.examples[0].class_id


class SimilarSearch(QObject):
    """Runs one search on the displayed image, and stores its results as that image's pending suggestions."""

    changed = Signal()

    def __init__(self, editor: Editor, suggestions: ShownSuggestions, state: AppState, parent: QObject) -> None:
        super().__init__(parent)
        self._editor, self._suggestions, self._state = editor, suggestions, state
        self._project_controller = editor.project_controller
        self._search: _Search | None = None
        state.image_state.image_changed.connect(self.end_search)
        self._project_controller.changed.connect(self._update_ranking)

    @property
    def has_results(self) -> bool:
        """Whether the shown suggestions are the results of a search."""
        return bool(self._search and self._search.finder)

    def describe_count(self) -> str:
        """Return the number of shown results, and the total with the objects of their class. Empty without a search."""
        if (search := self._search) is None:
            return ""
        shown_count, example_count = len(self._suggestions.records), len(search.examples)
        object_count = int((self._project_controller.annotation.class_ids == search.class_id).sum())
        labelled_text = "your example" if example_count == 1 else "your examples"
        if object_count != example_count:
            labelled_text = f"the {object_count:,} labelled"
        total_count = shown_count + object_count
        return f"{format_count(shown_count, 'similar object')}; {total_count:,} in all, with {labelled_text}"

    def choose_examples(self) -> list[ObjectRecord]:
        """Return the selected objects, or else the newest one. If they cannot be used, say why and return none."""
        controller, project = self._project_controller, self._project_controller.project
        candidates = self._editor.selected_objects or self._editor.visible_annotation.objects
        examples = [record for record in candidates if project and not project.classes[record.class_id].is_background]
        examples = [record for record in (examples if self._editor.selected_ids else examples[-1:]) if record.mask]
        if not examples:
            message = "Find similar needs an example. Draw or select one object first."
        elif len({record.class_id for record in examples}) > 1:
            message = "The examples are of several classes. Select objects of one class."
        elif controller.image_change_status != ImageChange.SAME:
            message = "This image has changed. Settle that first, in the bar above."
        elif controller.image_record and controller.image_record.status in FINISHED_STATUSES:
            message = "This image is finished. Set its status to To do to add objects."
        else:
            return examples
        self._state.notifier.show_status(message)
        return []

    def start_search(self, image: Plane, examples: Sequence[ObjectRecord], visible_box: BoxF) -> bool:
        """Search for objects like `examples`, in `visible_box` if `image` is a slide, and return whether that began.

        It does not if `image` is no longer displayed, or if `visible_box` is too large.
        """
        if image is not self._state.image_state.plane:
            return False
        region = None
        if isinstance(image, Slide):
            try:
                scale = SlideScale.from_masks([record.mask for record in examples])
                region = choose_search_region(visible_box, image.shape, scale)
            except ViewTooLargeError as error:
                self._state.notifier.show_status(str(error))
                return False
        self.end_search()
        self._search = _Search(image, examples, self._suggestions.min_score, region)
        self._update_ranking()
        return True

    def end_search(self) -> None:
        """Stop ranking, and restore the score threshold. The stored results remain ordinary suggestions."""
        if search := self._search:
            self._search = None
            self._state.jobs.cancel_job(self)
            self._suggestions.set_min_score(search.previous_min_score)
            self.changed.emit()

    def _update_ranking(self) -> None:
        """Rank the candidates in a job, if the rejected suggestions of the examples' class have changed."""
        controller, search = self._project_controller, self._search
        if search is None:
            return
        project, image_record = controller.project, controller.image_record
        if not (project and image_record and search.class_id in controller.annotation.class_ids) or (
            image_record.status in FINISHED_STATUSES
        ):
            self.end_search()
            return
        negatives = [
            record.mask
            for record in project.list_suggestions(image_record)
            if record.state == SuggestionState.REJECTED and record.class_id == search.class_id
        ]
        if negatives == search.negatives:
            return
        if search.negatives is not None and not (search.finder or self._state.jobs.find_job(self)):
            self.end_search()  # The user cancelled its first job.
            return
        search.negatives, existing_finder = negatives, search.finder
        example_masks = [record.mask for record in search.examples]

        def run_job(context: RunContext) -> tuple[Finder, list[Suggestion]]:
            from segstudio.services.suggestion import similar_objects  # Keeps the engine out of the window's start-up.

            finder = existing_finder or similar_objects.create_finder(
                search.image, search.region, example_masks, context
            )
            return finder, finder.rank_objects(negatives, context)

        def store_results(result: tuple[Finder, list[Suggestion]]) -> None:
            search.finder, ranked = result
            ranked = [suggestion._replace(class_id=search.class_id) for suggestion in ranked]
            box = search.region and search.region.box
            try:
                controller.apply_untracked_edit(
                    lambda transaction: edits.replace_suggestions(
                        transaction, search.image, ranked, _MODEL_NAME, box=box
                    )
                )
            except SegStudioError as error:
                report_error(error)
                return
            self._suggestions.set_searched_region(search.region)
            if existing_finder is None:
                self._suggestions.set_min_score(DEFAULT_MIN_SCORE)
                if not self._suggestions.pending_records:
                    self._state.notifier.show_status("Nothing else on this image is similar.")
            self.changed.emit()

        def report_error(error: Exception) -> None:
            self.end_search()
            self._state.notifier.show_error(error)

        title = "" if existing_finder else "Finding similar objects"
        self._state.jobs.submit_job(self, title, run_job, store_results, report_error)
