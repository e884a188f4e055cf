"""The state of the annotation editor: the current tool, its options, the current class and the selection."""

from collections.abc import Collection
from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from segstudio.core.annotation import Annotation
from segstudio.core.mask import EMPTY_MASK, Mask
from segstudio.core.records import ObjectClass, ObjectRecord
from segstudio.engine.masks.region_selection import RegionImage
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.state.app_state import AppState
from segstudio.services.project import protection
from segstudio.services.project.object_edits import OverlapPolicy
from segstudio.services.project.outline_edits import OutlineMode

MAX_BRUSH_WIDTH = 2000

_BRUSH_SCALE_PER_STEP = 1.25


@dataclass
class ToolOptions:
    """The tool options that the bar above the canvas sets."""

    overlap_policy: OverlapPolicy = OverlapPolicy.AVOID
    outline_mode: OutlineMode = OutlineMode.NEW
    outline_overlap_policy: OverlapPolicy = OverlapPolicy.OVERLAP
    """The policy of the tools that draw an outline. An outline that overlaps keeps its vertices."""
    brush_width: int = 15
    uses_entire_clusters: bool = False
    """Whether the Regions tool takes all of a cluster, instead of the connected component under the pointer."""
    is_object_per_stroke: bool = False
    """Whether each stroke creates a new object."""
    cutout_backend: str = "grabcut"


class EditorState(QObject):
    """Holds the current tool, class, draft and object selection, and derives the visible and editable objects."""

    changed = Signal()
    """The tool, an option, the current class or the selection changed."""
    draft_changed = Signal()

    def __init__(self, project_controller: ProjectController, state: AppState, parent: QObject) -> None:
        super().__init__(parent)
        self.project_controller, self._state = project_controller, state
        self.tool_name = "regions"
        self.options = ToolOptions()
        self.selected_ids: frozenset[int] = frozenset()
        self.draft, self.is_draft_erasing = EMPTY_MASK, False
        """The mask that the gesture in progress, or the next click, would cover, and whether it would erase."""
        self._class_id = 0
        self._explicit_selection: tuple[frozenset[int], Annotation] | None = None
        self._filter_key: object = None
        self._filtered_annotations = Annotation(), Annotation()
        project_controller.changed.connect(self._prune_selection)

    @property
    def current_class(self) -> ObjectClass | None:
        """The class of new objects: the selected class, or else the project's first."""
        project = self.project_controller.project
        return project.classes.get(self._class_id) or next(iter(project.ordered_classes), None) if project else None

    @property
    def is_smart_select_active(self) -> bool:
        """Whether the Annotate workspace is shown with the Smart select tool."""
        return self._state.view_state.is_annotating and self.tool_name == "cutout"

    @property
    def is_slide(self) -> bool:
        return self._state.image_state.slide is not None

    @property
    def region_image(self) -> RegionImage | None:
        """The pixels that tools compute on: the open image, or the working region of a slide."""
        state = self._state.image_state
        return (
            RegionImage(state.plane, state.region, state.image)
            if state.plane and state.region and state.image
            else None
        )

    @property
    def visible_annotation(self) -> Annotation:
        """The objects to draw: those that are not hidden, themselves or by their class."""
        return self._get_filtered_annotations()[0]

    @property
    def editable_annotation(self) -> Annotation:
        """The objects that hit tests find: the visible ones that are not locked, themselves or by their class."""
        return self._get_filtered_annotations()[1]

    @property
    def selected_objects(self) -> list[ObjectRecord]:
        return self.project_controller.annotation.select_objects(self.selected_ids)

    @property
    def editable_selected_objects(self) -> list[ObjectRecord]:
        """The selected objects that are neither hidden nor locked."""
        return self.editable_annotation.select_objects(self.selected_ids)

    @property
    def target_object(self) -> ObjectRecord | None:
        """The object that the next stroke is added to, or None if the stroke creates a new one."""
        return (
            next(iter(self.editable_annotation.select_objects(self.selected_ids)), None)
            if len(self.selected_ids) == 1 and not self.options.is_object_per_stroke
            else None
        )

    @property
    def is_selection_explicit(self) -> bool:
        """Whether the Select tool is active, or a command made the selection and no object has been edited since."""
        state = self.selected_ids, self.project_controller.annotation
        return self.tool_name == "select" or self._explicit_selection == state

    def use_tool(self, tool: str) -> None:
        self.tool_name = tool
        self.changed.emit()

    def set_option(self, name: str, value: object) -> None:
        """Set the ToolOptions field `name` to `value`."""
        setattr(self.options, name, value)
        self.changed.emit()

    def resize_brush(self, step_count: int) -> None:
        """Scale the brush width by `step_count` steps, and by at least one pixel within its limits."""
        width = self.options.brush_width
        scaled_width = round(width * _BRUSH_SCALE_PER_STEP**step_count)
        self.set_option(
            "brush_width", min(max(scaled_width if scaled_width != width else width + step_count, 1), MAX_BRUSH_WIDTH)
        )

    def show_draft(self, draft: Mask, erases: bool = False) -> None:
        """Display `draft` as the preview of the next edit, which removes those pixels if `erases` is set."""
        if (draft, erases) != (self.draft, self.is_draft_erasing):
            self.draft, self.is_draft_erasing = draft, erases
            self.draft_changed.emit()

    def select_objects(self, ids: Collection[int], is_explicit: bool = False) -> None:
        """Select the existing `ids`. `is_explicit` is set if the user selected them with a command, not by drawing."""
        ids = self._filter_existing_ids(frozenset(ids))
        self._explicit_selection = (ids, self.project_controller.annotation) if is_explicit else None
        if ids != self.selected_ids:
            self.selected_ids = ids
            self.changed.emit()

    def _get_filtered_annotations(self) -> tuple[Annotation, Annotation]:
        """Return the visible and the editable objects. Each stays the same instance until its inputs change."""
        project, annotation = self.project_controller.project, self.project_controller.annotation
        classes = project.classes if project else {}
        flags = [
            (item.id, item.is_hidden, item.is_locked) for item in classes.values() if item.is_hidden or item.is_locked
        ]
        if (annotation, flags) != self._filter_key:
            self._filter_key = annotation, flags
            self._filtered_annotations = (
                annotation.filter_objects(protection.match_visible_objects(annotation, classes)),
                annotation.filter_objects(protection.match_editable_objects(annotation, classes)),
            )
        return self._filtered_annotations

    def _prune_selection(self) -> None:
        """Remove deleted objects from the selection."""
        if (ids := self._filter_existing_ids(self.selected_ids)) is not self.selected_ids:
            self.select_objects(ids)

    def _filter_existing_ids(self, ids: frozenset[int]) -> frozenset[int]:
        """Return those of `ids` that the current image has, which is `ids` itself if it has all."""
        annotation = self.project_controller.annotation
        existing_ids = annotation.ids[annotation.match_ids(ids)]
        return ids if len(existing_ids) == len(ids) else frozenset(existing_ids.tolist())
