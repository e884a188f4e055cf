"""The panel that edits the active pane's recipe."""

from collections.abc import Mapping
from typing import Any

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QComboBox, QFrame, QScrollArea, QVBoxLayout, QWidget

from segstudio.core.text_format import format_duration
from segstudio.engine.pipeline.method import LEVELS, REFERENCE_AREA, Method
from segstudio.engine.registry.methods import ALL_METHODS
from segstudio.gui.parameters.channel_field import ChannelField
from segstudio.gui.parameters.fields import CombinationField, NumberField, ParameterField, create_parameter_field
from segstudio.gui.state.comparison_state import ComparisonState
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.state.view_state import ViewState
from segstudio.gui.widgets.basic import SegmentedControl, create_label, format_tooltip, set_help_text
from segstudio.gui.widgets.disclosure import DisclosureButton

_SPACING = 10
_PARAMETERS_WITHOUT_FIELD = ("level", "channels")


class ParameterPanel(QScrollArea):
    """A method selector, and a form generated from the selected method's parameter dataclass."""

    def __init__(self, image_state: ImageState, comparison: ComparisonState, view_state: ViewState) -> None:
        super().__init__(widgetResizable=True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self._image_state, self._comparison, self._view_state = image_state, comparison, view_state
        self._displayed_method: Method[Any] | None = None
        self.fields: dict[str, ParameterField] = {}
        self.method_box = set_help_text(QComboBox(), "Method", "How the active pane groups pixels into regions.")
        self._add_methods(ALL_METHODS.built_in)
        self.method_box.setMaxVisibleItems(20)
        self._heading_label, self._summary_label = create_label(role="title"), create_label(role="muted", wrap=True)
        self.level_selector = SegmentedControl(LEVELS)
        self.advanced_button = DisclosureButton("Advanced", "Show or hide the parameters that are seldom needed.")
        self._main_box, self._advanced_box = _create_column_widget(), _create_column_widget()
        self.run_summary_label = create_label(role="muted", wrap=True)
        self.channel_field = ChannelField(image_state, comparison)
        self._build_layout()
        self.method_box.activated.connect(
            lambda: comparison.set_recipe(comparison.active_pane.recipe.replace_method(self.method_box.currentData()))
        )
        self.level_selector.option_selected.connect(
            lambda level: comparison.set_recipe(comparison.active_pane.recipe.replace_level(level))
        )
        self.advanced_button.toggled.connect(self._advanced_box.setVisible)
        # Reading entry points would delay the first paint.
        comparison.changed.connect(
            lambda: QTimer.singleShot(0, self, self._add_plugin_methods), Qt.ConnectionType.SingleShotConnection
        )
        comparison.changed.connect(self._update_fields)
        self._advanced_box.hide()
        self._update_fields()

    def _add_plugin_methods(self) -> None:
        self._add_methods(ALL_METHODS.plugins)

    def _add_methods(self, methods: Mapping[str, Method[Any]]) -> None:
        for name, method in methods.items():
            if self.method_box.findData(name) < 0:
                self.method_box.addItem(method.title, name)
                self.method_box.setItemData(
                    self.method_box.count() - 1, format_tooltip(method.summary), Qt.ItemDataRole.ToolTipRole
                )

    def _build_layout(self) -> None:
        content = QWidget()
        layout = QVBoxLayout(content)
        layout.setContentsMargins(12, 10, 12, 12)
        layout.setSpacing(_SPACING)
        for widget in (
            self._heading_label,
            self.method_box,
            self._summary_label,
            self.channel_field,
            self.level_selector,
            self._main_box,
            self.advanced_button,
            self._advanced_box,
        ):
            layout.addWidget(widget)
        layout.addStretch()
        layout.addWidget(self.run_summary_label)
        self.setWidget(content)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def _update_fields(self) -> None:
        pane = self._comparison.active_pane
        recipe, method = pane.recipe, pane.recipe.method
        if method is not self._displayed_method:
            self._rebuild_fields(method, is_available=recipe.placeholder is None)
        self._heading_label.setText(
            "Regions" if self._view_state.is_annotating else f"Pane {self._comparison.panes.index(pane) + 1}"
        )
        advanced_override_count = sum(
            method.parameters[name].advanced for name in recipe.overrides if name in self.fields
        )
        self.advanced_button.setText(
            f"Advanced ({advanced_override_count} changed)" if advanced_override_count else "Advanced"
        )
        self.level_selector.set_current_option(recipe.level)
        area = self._image_state.image.area if self._image_state.image else REFERENCE_AREA
        # A current result also holds the values that its method chose automatically.
        params = (
            pane.run.result.params if pane.run and pane.is_current else method.resolve_params(recipe.overrides, area)
        )
        granularity_field = self.fields.get(method.granularity.name)
        if isinstance(granularity_field, NumberField) and method.get_max_regions:
            coarsest_params = method.resolve_params(recipe.overrides | {"regions": 1}, area)
            granularity_field.set_slider_maximum(method.get_max_regions(coarsest_params, area))
        chosen_values = pane.run.result.chosen_values if pane.run and pane.is_current else {}
        for name, field in self.fields.items():
            field.show_value(getattr(params, name), name in recipe.overrides)
            field.show_chosen_value(chosen_values.get(name))
            field.setVisible(method.is_parameter_relevant(name) or name in recipe.overrides)
        if isinstance(features_field := self.fields.get("features"), CombinationField):
            image = self._image_state.image
            features_field.set_option_available("motion", image is not None and image.has_next_frame)
        self.run_summary_label.setText(self._format_run_summary())

    def _format_run_summary(self) -> str:
        """Return the duration and working size of the active pane's run, or "" if it has no current run."""
        pane = self._comparison.active_pane
        if pane.run is None or not pane.is_current:
            return ""
        result = pane.run.result
        height, width = result.working_shape
        is_full_size = (height, width) == result.image.shape
        is_snapped = result.params.resolution != "auto" or not result.method.estimate_resources(result.params).is_tiled
        upscaling_text = "then snapped to the full-size edges" if is_snapped else "which suits the objects' size"
        size_text = "full size" if is_full_size else f"{width} × {height}, {upscaling_text}"
        filter_text = f" {pane.run.count_text}, {pane.run.size_filter_text}." if pane.run.size_filter_text else ""
        is_noise_rejected = not result.count and getattr(result.params, "noise", "") == "reject"
        noise_text = " If objects were taken for noise, set Advanced > Noise to Keep." * is_noise_rejected
        return f"Took {format_duration(result.seconds)} at {size_text}.{filter_text}{noise_text}"

    def _rebuild_fields(self, method: Method[Any], is_available: bool) -> None:
        """Replace the fields with those of `method`, or with none if not `is_available`."""
        for field in self.fields.values():
            field.hide()
            field.deleteLater()
        self._displayed_method = method
        if method.is_plugin:
            self._add_plugin_methods()
        self.method_box.setPlaceholderText(method.title)
        self.method_box.setCurrentIndex(self.method_box.findData(method.name) if is_available else -1)
        for control in (self.level_selector, self.advanced_button):
            control.setEnabled(is_available)
        self._summary_label.setText(method.summary)
        parameters = method.parameters if is_available else {}
        self.fields = {
            name: create_parameter_field(parameter)
            for name, parameter in parameters.items()
            if name not in _PARAMETERS_WITHOUT_FIELD
        }
        for field in self.fields.values():
            layout = (self._advanced_box if field.parameter.advanced else self._main_box).layout()
            assert layout is not None
            layout.addWidget(field)
            field.value_edited.connect(self._on_value_edited)
        self._update_tab_order()

    def _update_tab_order(self) -> None:
        """Insert the fields into the tab order. Qt would put new widgets last in the window."""
        previous: QWidget = list(self.level_selector.buttons.values())[-1]
        for control in sorted([self.advanced_button, *self.fields.values()], key=_get_tab_rank):
            for widget in [control, *control.findChildren(QWidget, options=Qt.FindChildOption.FindDirectChildrenOnly)]:
                if widget.focusPolicy() & Qt.FocusPolicy.TabFocus:
                    self.setTabOrder(previous, widget)
                    previous = widget

    def _on_value_edited(self, name: str, value: Any) -> None:
        """Override parameter `name` with `value`, ignoring signals from a field that has been replaced."""
        if self.sender() is self.fields.get(name):
            self._comparison.set_recipe(self._comparison.active_pane.recipe.replace_value(name, value))


def _get_tab_rank(control: QWidget) -> int:
    """Return 0 for a main field, 1 for the Advanced button and 2 for an advanced field."""
    return 2 * control.parameter.advanced if isinstance(control, ParameterField) else 1


def _create_column_widget() -> QWidget:
    widget = QWidget()
    layout = QVBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setSpacing(_SPACING)
    return widget
