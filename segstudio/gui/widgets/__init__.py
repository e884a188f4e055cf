"""General widgets, dialogs and the theme."""
