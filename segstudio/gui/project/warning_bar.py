"""The bar above the image that reports a problem with the project or its images, with buttons to resolve it."""

import os
from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from pathlib import Path

from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton

from segstudio.core.errors import ProjectDamaged
from segstudio.core.records import ImageKey
from segstudio.core.text_format import format_count
from segstudio.gui.project.controller import ProjectController
from segstudio.gui.project.image_navigator import ImageNavigator
from segstudio.gui.state.image_state import ImageState
from segstudio.gui.state.jobs import JobRunner
from segstudio.gui.state.notifier import Notifier
from segstudio.gui.widgets.basic import create_label, set_help_text
from segstudio.gui.widgets.dialogs import (
    show_confirmation_dialog,
    show_directory_dialog,
    show_open_dialog,
    show_save_dialog,
)
from segstudio.gui.widgets.key_hints import get_key_name
from segstudio.io.images.registry import list_image_suffixes
from segstudio.io.images.slide_reader import open_plane
from segstudio.io.project.backups import list_backups
from segstudio.services.project import image_edits
from segstudio.services.project.image_edits import ImageChange, RelinkCandidate
from segstudio.services.project.project import SUFFIX, Transaction
from segstudio.services.project.replacement import FileReport

# The callback of each button, by title.
_ButtonActions = dict[str, Callable[[], object]]


class WarningBar(QFrame):
    """Shows the most severe current warning with up to three buttons, and is hidden if there is none."""

    def __init__(
        self,
        project_controller: ProjectController,
        navigator: ImageNavigator,
        image_state: ImageState,
        jobs: JobRunner,
        notifier: Notifier,
    ) -> None:
        super().__init__()
        self._image_state, self._jobs, self._notifier = image_state, jobs, notifier
        self._project_controller, self._navigator = project_controller, navigator
        self._actions: _ButtonActions = {}
        self._dismissed_paths: list[str] = []
        self.setObjectName("warning")
        self.message_label = create_label(wrap=True)
        self.buttons = [QPushButton() for _ in range(3)]
        row = QHBoxLayout(self)
        row.setContentsMargins(12, 6, 8, 6)
        row.addWidget(self.message_label, 1)
        for button in self.buttons:
            button.clicked.connect(lambda _=False, button=button: self._actions[button.text()]())
            row.addWidget(button)
        self.hide()
        project_controller.save_path_requested.connect(self.ask_project_path)
        for signal in (project_controller.changed, navigator.listing_changed, navigator.target_changed):
            signal.connect(self._update_warning)

    def ask_project_path(self) -> None:
        """Ask the user for a path, and move the project file there."""
        if project := self._project_controller.project:
            default_path = Path.home() / f"{project.image_directory.name or 'project'}{SUFFIX}"
            show_save_dialog(
                self.window(),
                "Choose where to keep the project",
                default_path,
                {SUFFIX: "SegStudio project"},
                self._project_controller.save_project_as,
            )

    def _update_warning(self) -> None:
        text, self._actions = self._describe_top_warning()
        self.message_label.setText(text)
        for button, title in zip_longest(self.buttons, self._actions):
            button.setVisible(title is not None)
            button.setText(title or "")
            set_help_text(button, title or "", text)
        self.setVisible(bool(text))

    def _describe_top_warning(self) -> tuple[str, _ButtonActions]:
        """Return the text and the button actions of the most severe warning, or empty ones if there is none."""
        project_controller, navigator, image = self._project_controller, self._navigator, self._image_state.plane
        project = project_controller.project
        missing_paths = navigator.listing.missing_paths
        rename_candidates = navigator.listing.rename_candidates
        if project and project.write_error:
            confirm_discard = partial(
                show_confirmation_dialog,
                self.window(),
                "Discard the changes that are not saved?",
                "Discard",
                project_controller.discard_changes,
            )
            locate_project = partial(
                show_open_dialog,
                self.window(),
                "Where is the project now?",
                Path.home(),
                f"Projects (*{SUFFIX})",
                project_controller.save_project_as,
            )
            is_file_missing = project.has_file and project.file_path is not None and not project.file_path.exists()
            actions: _ButtonActions = (
                {"Locate it…": locate_project} if is_file_missing else {"Try again": project_controller.save_project}
            )
            actions |= {"Save elsewhere…": self.ask_project_path, "Discard…": confirm_discard}
            return (
                f"Not saved. {project.write_error} Your edits are kept in this window, and saving is tried again.",
                actions,
            )
        if project_controller.damage_error:
            return self._describe_damage(project_controller.damage_error)
        if project and project.reports:
            return self._describe_report(project.reports[-1])
        if project_controller.error_message:
            return project_controller.error_message, {}
        if navigator.load_error and navigator.target_key and navigator.target_key.path in missing_paths:
            missing_path = navigator.target_key.path
            return f"{missing_path} is missing. Its annotation is kept.", self._create_relink_actions(missing_path) | {
                "Forget it": partial(self._remove_missing_image, missing_path)
            }
        if navigator.load_error:
            return navigator.load_error, {}
        if (
            image
            and (image_record := project_controller.image_record)
            and project_controller.image_change_status != ImageChange.SAME
        ):
            accept_change = partial(
                project_controller.apply_edit,
                "Accept the changed image",
                lambda transaction: image_edits.accept_image_change(transaction, image),
            )
            if project_controller.image_change_status == ImageChange.RESIZED:
                return image_edits.format_resized_message(image_record, image), self._create_relink_actions(
                    image_record.path
                ) | {"Start afresh": accept_change}
            text = f"{image.name} has changed since it was annotated. Check that its objects still fit."
            return text, {"They fit": accept_change} | self._create_relink_actions(image_record.path)
        if missing_paths and missing_paths != self._dismissed_paths:
            if rename_candidates:
                old_path, candidate = next(iter(rename_candidates.items()))
                suffix = f", and {len(rename_candidates) - 1:,} more" * (len(rename_candidates) > 1)
                return f"{old_path} seems to have become {candidate.path.name}{suffix}.", {
                    "Relink": partial(self._relink_images, rename_candidates),
                    "Later": self._dismiss_missing_images,
                }
            suffix = f", and so are {format_count(len(missing_paths) - 1, 'other')}" * (len(missing_paths) > 1)
            return f"{missing_paths[0]} is missing{suffix}. The annotation is kept.", self._create_relink_actions(
                missing_paths[0]
            ) | {"Later": self._dismiss_missing_images}
        return "", {}

    def _describe_damage(self, damage: ProjectDamaged) -> tuple[str, _ButtonActions]:
        text = f"{_shorten_paths(damage.summary, damage.path)} Salvage keeps everything that is readable"
        actions: _ButtonActions = {"Salvage": partial(self._navigator.start_recovery, "salvage")}
        if backups := list_backups(damage.path):
            text += f", and fills the gaps from the backup of {backups[0].format_time()}"
            actions["Restore backup"] = partial(self._navigator.start_recovery, "backup")
        return f"{text}. The damaged file is kept beside the project.", actions

    def _describe_report(self, report: FileReport) -> tuple[str, _ButtonActions]:
        project_controller = self._project_controller
        actions: _ButtonActions = {}
        if report.conflict_path:
            actions["Merge both"] = partial(project_controller.merge_version, report.conflict_path)
            actions["Switch versions"] = partial(project_controller.switch_to_version, report.conflict_path)
        text = (
            _shorten_paths(report.message, project_controller.project.file_path)
            if project_controller.project and project_controller.project.file_path
            else ""
        )
        return text, actions | {"Dismiss": project_controller.dismiss_report}

    def _remove_missing_image(self, path: str) -> None:
        """Delete the records of the missing image `path`, and navigate to the previous image."""
        self._project_controller.apply_edit(f"Forget {path}", partial(image_edits.delete_image_records, path=path))
        self._notifier.show_status(f"Forgot {path} and its objects. {get_key_name('edit.undo')} brings them back.")
        self._navigator.rescan_files()
        self._navigator.go_to_offset(-1)

    def _dismiss_missing_images(self) -> None:
        self._dismissed_paths = self._navigator.listing.missing_paths
        self._update_warning()

    def _create_relink_actions(self, old_path: str) -> _ButtonActions:
        """Return the button action that asks for the new file of the image recorded as `old_path`."""

        def read_candidate(path: Path) -> None:
            self._jobs.submit_job(
                self,
                "Relinking",
                lambda _: {old_path: RelinkCandidate.from_image(open_plane(path))},
                self._relink_images,
                self._notifier.show_error,
            )

        arguments = self.window(), f"Where is {old_path}?", self._navigator.directory
        actions: _ButtonActions = {"Relink…": partial(show_open_dialog, *arguments, "Images (*)", read_candidate)}
        if not old_path.lower().endswith(list_image_suffixes()):  # It may be an OME-Zarr store or a DICOM series.
            actions["Relink a folder…"] = partial(show_directory_dialog, *arguments, read_candidate)
        return actions

    def _relink_images(self, rename_candidates: dict[str, RelinkCandidate]) -> None:
        """Relink each recorded path to its candidate, or relocate the image directory if all of it has moved."""
        project_controller, navigator = self._project_controller, self._navigator

        def relink_all(transaction: Transaction) -> ImageKey:
            image_keys = [
                image_edits.relink_image(transaction, old_path, candidate)
                for old_path, candidate in rename_candidates.items()
            ]
            return image_keys[0]

        project = project_controller.project
        (old_path, candidate) = next(iter(rename_candidates.items()))
        if project and project.relocate_image_directory(old_path, candidate.path):
            navigator.target_key = ImageKey(old_path)
            project_controller.report_relocation()
        elif image_key := project_controller.apply_edit("Relink", relink_all):
            navigator.go_to_image(image_key)
        navigator.rescan_files()


def _shorten_paths(text: str, project_path: Path) -> str:
    """Name the files beside `project_path` without their directory, since a long path cannot be wrapped."""
    return text.replace(f"{project_path.parent}{os.sep}", "")
