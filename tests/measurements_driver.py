"""Operating the Measurements panel, and reading its rows."""


def press(app, shortcut):
    app.press_shortcut(shortcut)
    app.wait_until_idle()


def click(app, widget):
    assert widget.isVisible()
    assert widget.isEnabled()
    app.click_widget(widget)
    app.wait_until_idle()


def read_column(app, column):
    """Return `column` of the panel's rows, by image and then from left to right."""
    table = app.window.measurements_controller.source.rows.table
    images = table.get("image", [""] * len(table["area"]))
    return [value for *_, value in sorted(zip(images, table["centroid_x"], table[column].tolist(), strict=True))]


def click_dialog_button(app, text):
    click(app, next(button for button in app.get_dialog().buttons() if button.text() == text))
    app.activate_window()
