"""The options of the current tool, which the toolbar shows."""

from PySide6.QtCore import QSignalBlocker, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QHBoxLayout, QWidget

from segstudio.engine.cutout.backends import CUTOUT_BACKENDS
from segstudio.gui.annotate.editor_state import MAX_BRUSH_WIDTH
from segstudio.gui.annotate.tools.backend_chooser import BackendChooser
from segstudio.gui.annotate.tools.base_tool import ToolContext
from segstudio.gui.annotate.tools.outline_tool import MODE_HELP_TEXTS, describe_next_outline
from segstudio.gui.annotate.tools.pointer_tools import TOOLS
from segstudio.gui.annotate.tools.smart_select_tool import describe_next_click
from segstudio.gui.state.app_state import AppState
from segstudio.gui.state.settings import WindowSettings
from segstudio.gui.widgets.basic import ElidedLabel, NumberBox, SegmentedControl, set_help_text
from segstudio.gui.widgets.disclosure import DisclosureButton
from segstudio.gui.widgets.modifier_names import CTRL
from segstudio.services.project.object_edits import OVERLAP_POLICY_TITLES, OverlapPolicy
from segstudio.services.project.outline_edits import OutlineMode


class ToolOptionsBar(QWidget):
    """Holds the current tool's option controls, and a label that describes the next edit."""

    focus_requested = Signal()
    """The canvas should take the keyboard focus back from a control."""

    def __init__(self, tool_context: ToolContext, state: AppState, settings: WindowSettings) -> None:
        super().__init__()
        editor = tool_context.editor
        self._editor, self._tool_context, self._state = editor, tool_context, state
        self.backend_chooser = BackendChooser(editor, state, settings, self)
        self.status_label = ElidedLabel("muted")
        self.brush_width_box = set_help_text(
            NumberBox(decimals=0, minimum=1, maximum=MAX_BRUSH_WIDTH),
            "Brush size",
            f"In the image's pixels, or the screen's on a slide below 100%. [ and ] or {CTRL}wheel change it.",
        )
        self.brush_width_box.setSuffix(" px")
        self.brush_width_box.setButtonSymbols(NumberBox.ButtonSymbols.NoButtons)
        self.outline_mode_control = SegmentedControl(MODE_HELP_TEXTS)
        self.overlap_policy_box = self._create_policy_box("overlap_policy")
        self.outline_policy_box = self._create_policy_box("outline_overlap_policy")
        self.more_button = DisclosureButton("More", "Show or hide the options that are seldom needed.")
        self.object_per_stroke_box = set_help_text(
            QCheckBox("One object per stroke"),
            "One object per stroke",
            "Each click, stroke or box makes its own object, with no Enter between.",
        )
        self.entire_clusters_box = set_help_text(
            QCheckBox("Whole clusters"),
            "Whole clusters",
            "Take every piece of a cluster, not only the one under the pointer.",
        )
        self.cutout_backend_box = set_help_text(
            QComboBox(), "Smart select method", "Segment Anything needs fewer clicks, and a download."
        )
        for name, backend in CUTOUT_BACKENDS.items():
            self.cutout_backend_box.addItem(backend.title, name)
        self._controls = {
            "cutout_backend": self.cutout_backend_box,
            "brush_width": self.brush_width_box,
            "outline_mode": self.outline_mode_control,
            "outline_overlap_policy": self.outline_policy_box,
            "overlap_policy": self.overlap_policy_box,
            "uses_entire_clusters": self.entire_clusters_box,
            "is_object_per_stroke": self.more_button,
        }
        self._build_layout()
        self.brush_width_box.valueChanged.connect(lambda width: editor.set_option("brush_width", int(width)))
        self.outline_mode_control.option_selected.connect(
            lambda mode: editor.set_option("outline_mode", OutlineMode(mode))
        )
        self.object_per_stroke_box.clicked.connect(
            lambda is_checked: editor.set_option("is_object_per_stroke", is_checked)
        )
        self.entire_clusters_box.clicked.connect(
            lambda is_checked: editor.set_option("uses_entire_clusters", is_checked)
        )
        self.cutout_backend_box.activated.connect(
            lambda: self.backend_chooser.choose_backend(self.cutout_backend_box.currentData())
        )
        for signal in (
            self.cutout_backend_box.activated,
            self.outline_mode_control.option_selected,
            self.more_button.clicked,
            self.object_per_stroke_box.clicked,
            self.entire_clusters_box.clicked,
        ):
            signal.connect(self.focus_requested)
        for signal in (editor.changed, editor.project_controller.changed, state.comparison.changed):
            signal.connect(self._update_controls)
        self.more_button.clicked.connect(self._update_controls)
        tool_context.hover_preview.changed.connect(self._update_status_label)
        tool_context.region_index_loader.changed.connect(self._update_status_label)
        tool_context.suggestions.hover_changed.connect(self._update_status_label)
        self._update_controls()

    def _create_policy_box(self, option_name: str) -> QComboBox:
        """Return a list that sets the OverlapPolicy in the ToolOptions field `option_name`."""
        box = set_help_text(QComboBox(), "Other objects", "What drawing does where there is another object.")
        for policy, title in OVERLAP_POLICY_TITLES.items():
            box.addItem(title, policy.value)
        box.setCurrentText(OVERLAP_POLICY_TITLES[getattr(self._editor.options, option_name)])
        box.activated.connect(lambda: self._editor.set_option(option_name, OverlapPolicy(box.currentData())))
        box.activated.connect(self.focus_requested)
        return box

    def _build_layout(self) -> None:
        row = QHBoxLayout(self)
        row.setContentsMargins(4, 0, 4, 0)
        row.setSpacing(8)
        for control in (*self._controls.values(), self.object_per_stroke_box):
            row.addWidget(control)
        row.addWidget(self.status_label, 1)

    def _update_controls(self) -> None:
        editor = self._editor
        pane = self._state.comparison.active_pane
        option_names = TOOLS[self._editor.tool_name].OPTION_NAMES
        has_clusters = pane.run is not None and not pane.run.result.partition.connected
        for name, control in self._controls.items():
            control.setVisible(name in option_names and (name != "uses_entire_clusters" or has_clusters))
        self.more_button.set_has_changed_values(editor.options.is_object_per_stroke)
        self.object_per_stroke_box.setVisible("is_object_per_stroke" in option_names and self.more_button.isChecked())
        self.cutout_backend_box.setCurrentText(CUTOUT_BACKENDS[editor.options.cutout_backend].title)
        self.outline_mode_control.set_current_option(editor.options.outline_mode)
        self.outline_policy_box.setEnabled(editor.options.outline_mode != OutlineMode.SUBTRACT)
        with QSignalBlocker(self.brush_width_box):
            self.brush_width_box.setValue(editor.options.brush_width)
        self._update_status_label()

    def _update_status_label(self) -> None:
        editor, pane = self._editor, self._state.comparison.active_pane
        self.status_label.short_text = ""
        if self._state.image_state.image is None:
            self.status_label.setText("")
        elif editor.tool_name == "regions" and self._state.image_state.is_awaiting_region:
            self.status_label.setText("Zoom in to find regions")
        elif editor.tool_name == "regions" and not pane.is_current:
            self.status_label.setText(pane.error_message or "Finding regions…")
        elif editor.tool_name == "regions" and self._tool_context.region_index_loader.has_failed:
            self.status_label.setText("The regions could not be prepared; click to try again")
        elif editor.tool_name == "cutout":
            self.status_label.setText(hint := describe_next_click(self._tool_context))
            self.status_label.short_text = hint.partition(" · ")[0]
        elif "outline_mode" in TOOLS[editor.tool_name].OPTION_NAMES:
            self.status_label.setText(describe_next_outline(editor))
        elif "overlap_policy" not in TOOLS[editor.tool_name].OPTION_NAMES:
            self.status_label.setText("")
        elif (target := editor.target_object) and (project := editor.project_controller.project):
            self.status_label.short_text = "Enter finishes"
            self.status_label.setText(f"Adding to this {project.classes[target.class_id].name}; Enter finishes")
        else:
            self.status_label.setText(f"Class: {object_class.name}" if (object_class := editor.current_class) else "")
