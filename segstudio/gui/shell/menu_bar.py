"""The layout of the menu bar."""

from PySide6.QtWidgets import QMenuBar

from segstudio.gui.widgets.action_registry import SEPARATOR, ActionRegistry

# By menu id: the title, and the patterns of the actions in it. Submenus are registered with their actions.
_MENUS = {
    "menu.file": ("&File", [
        "file.open", "file.open_directory", "file.recent", "file.samples", SEPARATOR,
        "file.load_truth", "file.load_recipe", "file.save_recipe", SEPARATOR,
        "file.import", "file.export", "file.figure", "file.remove_background", SEPARATOR,
        "file.quit",
    ]),
    "menu.edit": ("&Edit", [
        "edit.undo", "edit.redo", SEPARATOR,
        "edit.cut", "edit.copy", "edit.copy_cutout", "edit.paste", "edit.copy_previous", "edit.deselect",
        SEPARATOR, "edit.review",
    ]),
    "menu.view": ("&View", [
        "view.switch_workspace", "view.review", SEPARATOR,
        "view.mode.*", "view.overlay", "view.display", "view.wipe", SEPARATOR,
        "view.zoom_in", "view.zoom_out", "view.fit", "view.actual_size", "view.planes", SEPARATOR,
        "view.parameters", "view.results", "view.switch_settings", "view.explain", "view.measurements",
        "view.themes", "view.reset_layout",
    ]),
    "menu.segment": ("&Segment", [
        "segment.over_under", "segment.methods", "segment.default_methods", "segment.sweep", "segment.seeds",
        "segment.references", "segment.tune", SEPARATOR,
        "segment.count", "segment.counting_methods", "segment.count_all", "segment.batch", "slide.*", SEPARATOR,
        "segment.add_pane", "segment.close_pane", "segment.next_pane", SEPARATOR,
        "segment.retry", "segment.stop",
    ]),
    "menu.annotate": ("&Annotate", [
        "annotate.tools", "annotate.focus_panel", SEPARATOR,
        "annotate.accept_run", "annotate.accept_selection", "annotate.convert_boxes", "annotate.suggest",
        "annotate.follow", "annotate.classes", "annotate.objects", "annotate.attributes", "annotate.link", SEPARATOR,
        "annotate.previous_image", "annotate.next_image", "annotate.next_unfinished", "annotate.finish_image",
        "annotate.statuses", "annotate.images", SEPARATOR,
        "annotate.use_as_truth",
    ]),
    "menu.help": ("&Help", [
        "help.lessons", "help.playground", SEPARATOR,
        "help.command_palette", "help.shortcuts", SEPARATOR, "help.models", "help.about",
    ]),
}  # fmt: skip


def add_menu_titles(menu_bar: QMenuBar) -> None:
    """Add only the titles to `menu_bar`, so that it has its final appearance before the actions exist."""
    for title, _ in _MENUS.values():
        menu_bar.addAction(title)


def populate_menu_bar(menu_bar: QMenuBar, registry: ActionRegistry) -> None:
    """Register the top-level menus and add them to `menu_bar`. All their actions must be in `registry` already."""
    menu_bar.clear()
    for menu_id, (title, items) in _MENUS.items():
        menu_bar.addMenu(registry.register_menu(menu_id, title, items))
