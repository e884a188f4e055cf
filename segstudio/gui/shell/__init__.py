"""The main window, with its menus, toolbar, docks and status bar."""
