"""The immutable records that a project stores. An edit replaces a record with a new one."""

import unicodedata
from enum import StrEnum
from typing import NamedTuple

from segstudio.core.errors import ImageError, ProjectError, SegStudioError
from segstudio.core.geometry import MASK_GEOMETRY, Geometry
from segstudio.core.json_object import EMPTY_JSON, JsonObject
from segstudio.core.mask import Mask


class ImageStatus(StrEnum):
    """The annotation progress of an image plane. The values are stored in projects."""

    TODO = "todo"
    DONE = "done"
    EMPTY = "empty"
    REVIEW = "review"


STATUS_TITLES: dict[str, str] = {
    ImageStatus.TODO: "To do",
    ImageStatus.DONE: "Done",
    ImageStatus.EMPTY: "Empty",
    ImageStatus.REVIEW: "Review",
}
FINISHED_STATUSES = (ImageStatus.DONE, ImageStatus.EMPTY)
BACKGROUND_NAME = "background"
"""The name of the class whose objects mark background pixels."""
SUGGESTION_MARKER_PREFIX = "suggested/"
"""The start of the names of the properties that record which model last made the suggestions of each image plane."""

_MAX_NAME_LENGTH = 200


class ImageKey(NamedTuple):
    """The identifier of an image plane within a project."""

    path: str
    """The image's path relative to the project directory, with forward slashes."""
    plane: int = 0

    @property
    def title(self) -> str:
        """The path, followed by the index of any plane but the first."""
        return self.path + f", plane {self.plane}" * bool(self.plane)


class ObjectClass(NamedTuple):
    """A category of objects, such as "cell"."""

    id: int
    position: int
    """The sort key in the list of classes."""
    name: str
    colour: int
    """The display colour, as 0xRRGGBB."""
    shortcut_key: str
    """The digit key that selects the class, or an empty string."""
    attribute_definitions: JsonObject = EMPTY_JSON
    """By name, the attributes that its objects have: `{"type": "flag" | "choice" | "number" | "text", ...}`."""
    source_fields: JsonObject = EMPTY_JSON
    """Imported fields that are only carried along, such as the original id, keyed by format name."""
    is_hidden: bool = False
    is_locked: bool = False

    @property
    def is_background(self) -> bool:
        return self.name.casefold() == BACKGROUND_NAME


class ImageRecord(NamedTuple):
    """An annotated image plane, with the metadata that detects changes to its file (SQL table `sheets`)."""

    id: int
    path: str
    plane: int
    plane_count: int
    width: int
    height: int
    file_size: int
    modification_time: int
    """The file's modification time in nanoseconds."""
    pixel_hash: str
    """The `Image.content_hash` of the annotated pixels."""
    status: str
    """A value of ImageStatus."""
    split: str = ""
    """The part of the data set that the image was imported in, such as "train" or "val"."""
    attributes: JsonObject = EMPTY_JSON
    source_fields: JsonObject = EMPTY_JSON
    """Imported fields that are only carried along, such as the original id, keyed by format name."""

    @property
    def image_key(self) -> ImageKey:
        return ImageKey(self.path, self.plane)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width


class ObjectRecord(NamedTuple):
    """One annotated object: its image plane, its class and its mask."""

    id: int
    image_record_id: int
    class_id: int
    mask: Mask
    geometry: Geometry = MASK_GEOMETRY
    attributes: JsonObject = EMPTY_JSON
    track_id: int | None = None
    """Shared by the objects that show one thing on several planes or images."""
    z_order: int = 0
    """Where objects overlap, the one with the larger value is in front, and among equals the smaller object."""
    source_fields: JsonObject = EMPTY_JSON
    """Imported fields that are only carried along, such as the original id, keyed by format name."""
    is_hidden: bool = False
    is_locked: bool = False

    @property
    def colour_key(self) -> int:
        """What selects the object's own colour: its track id, so that a track keeps its colour, or else its id."""
        return self.id if self.track_id is None else self.track_id

    def replace_mask(self, mask: Mask) -> ObjectRecord:
        """Return the object with the pixels `mask`. If they differ, its geometry no longer applies and is reset."""
        return self if mask == self.mask else self._replace(mask=mask, geometry=MASK_GEOMETRY)


DEFAULT_MIN_SCORE = 0.5
"""The score from which a suggestion is shown, counted and accepted by default."""
PROPAGATION_MODEL_NAME, INTERPOLATION_MODEL_NAME = "propagation", "interpolation"


class SuggestionState(StrEnum):
    """The user's decision on a suggestion. The values are stored in projects."""

    PENDING = "pending"
    ACCEPTED = "accepted"
    REJECTED = "rejected"


class SuggestionRecord(NamedTuple):
    """A candidate object from a model. It is in no Annotation: accepting it adds a separate ObjectRecord."""

    id: int
    image_record_id: int
    class_id: int
    mask: Mask
    score: float
    """The confidence, from 0 to 1."""
    model: str = ""
    """The name of the model that made it."""
    state: str = SuggestionState.PENDING
    """A value of SuggestionState."""
    geometry: Geometry = MASK_GEOMETRY
    attributes: JsonObject = EMPTY_JSON
    track_id: int | None = None
    source_fields: JsonObject = EMPTY_JSON

    @property
    def is_propagated(self) -> bool:
        """Whether it was carried over from the labels of its track on other frames."""
        return self.track_id is not None and self.model in (PROPAGATION_MODEL_NAME, INTERPOLATION_MODEL_NAME)


class ProjectProperty(NamedTuple):
    """A named value of the whole project. Unlike a setting, it is edited in transactions and can be undone."""

    id: int
    name: str
    value: JsonObject


class PinnedRun(NamedTuple):
    """A segmentation result that is stored in the project, for the image whose content hash is `pixel_hash`."""

    id: int
    pixel_hash: str
    name: str
    description: str
    """JSON with the recipe and the run's metadata."""
    arrays: bytes
    """The encoded partition."""


MaskRecord = ObjectRecord | SuggestionRecord
Record = ObjectClass | ImageRecord | ObjectRecord | SuggestionRecord | ProjectProperty | PinnedRun


def format_image_error(image_key: ImageKey, error: SegStudioError) -> str:
    """Return the message of `error`, with the name of `image_key` unless it is an ImageError, which has one."""
    return str(error) if isinstance(error, ImageError) else f"{image_key.title}: {error}"


def normalize_class_name(name: str) -> str:
    """Return the class name `name` stripped and NFC-normalised. Raise ProjectError if it is invalid."""
    if not isinstance(name, str) or not name.strip():
        raise ProjectError(f"A class needs a name, not {name!r}.")
    if len(name) > _MAX_NAME_LENGTH or any(
        unicodedata.category(character) in ("Cc", "Cs") for character in name.strip()
    ):
        raise ProjectError(
            f"A class name must be one line of at most {_MAX_NAME_LENGTH} characters, "
            f"not {name[: _MAX_NAME_LENGTH + 1]!r}."
        )
    return unicodedata.normalize("NFC", name.strip())
