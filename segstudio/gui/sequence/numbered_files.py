"""The numbered files around the open image, and whether they are treated as a sequence."""

from pathlib import Path

from segstudio.core.records import ImageKey
from segstudio.core.sequences import are_probably_frames, list_sequence_paths
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.services.images.plane_axes import PlaneAxis, create_file_axis


class NumberedFiles:
    """The listed files that differ from one path only in their number."""

    def __init__(self, navigator: ImageNavigator) -> None:
        self._navigator = navigator
        self._listing = navigator.listing
        self.paths: list[str] = []
        self.index_by_path: dict[str, int] = {}
        self._choice_by_first_path: dict[Path, bool] = {}

    @property
    def is_sequence(self) -> bool:
        """Whether the user chose to treat `paths` as a sequence, or else whether their names suggest one."""
        return len(self.paths) > 1 and self._choice_by_first_path.get(
            self._navigator.directory / self.paths[0], are_probably_frames(self.paths)
        )

    def set_sequence(self, is_sequence: bool) -> None:
        """Set `is_sequence` for `paths`, until the window closes."""
        if self.paths:
            self._choice_by_first_path[self._navigator.directory / self.paths[0]] = is_sequence

    def assume_sequence(self) -> None:
        """Treat `paths` as a sequence, unless the user has chosen otherwise."""
        if self.paths:
            self._choice_by_first_path.setdefault(self._navigator.directory / self.paths[0], True)

    def update_paths(self, path: str | None) -> None:
        """Set `paths` to the files that are numbered like the relative `path`, or to none."""
        listing = self._navigator.listing
        if listing is not self._listing or path not in self.index_by_path:
            existing_paths = listing.paths[: len(listing.paths) - len(listing.missing_paths)]
            self._listing, self.paths = listing, list_sequence_paths(path, existing_paths) if path else []
            self.index_by_path = {path: index for index, path in enumerate(self.paths)}

    def create_axis(self, image_key: ImageKey) -> PlaneAxis:
        """Return the axis over `paths` through `image_key`."""
        return create_file_axis(self.paths, self.index_by_path, image_key)
