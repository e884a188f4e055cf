"""The settings of the lesson window."""

from segstudio.gui.state.settings import WindowSettings


class LessonSettings(WindowSettings):
    """Default settings with the user's keys and theme. They are never written to the settings file."""

    user_settings: WindowSettings | None = None

    @classmethod
    def from_user_settings(cls, settings: WindowSettings, theme: str) -> LessonSettings:
        """Return settings with `theme` that share the project locations and pixel sizes of `settings`."""
        return cls(
            theme=theme,
            key_bindings=dict(settings.key_bindings),
            recent_paths=list(settings.recent_paths),
            external_projects=settings.external_projects,
            pixel_sizes=settings.pixel_sizes,
            user_settings=settings,
        )

    def save(self) -> None:
        """Save `user_settings`, whose shared entries describe any files that the user opened during a lesson."""
        if self.user_settings:
            self.user_settings.save()
