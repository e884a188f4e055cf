"""Pascal VOC segmentation masks. They are written in CVAT's layout, and read in that of any tool."""

from segstudio.io.annotations.base import AnnotationFormat
from segstudio.io.annotations.class_lists import LABEL_MAP
from segstudio.io.annotations.formats.voc import layout, reader, writer

FORMAT = AnnotationFormat(
    "Pascal VOC",
    "Class and object masks for CVAT, Datumaro and torchvision. Up to 254 objects an image, which cannot overlap.",
    reader.read_annotations,
    writer.encode_image,
    writer.encode_index,
    suffixes=(".txt",),
    detect=lambda file: (
        file.path.name == LABEL_MAP
        or (file.path.name == layout.CLASS_NAMES_FILE and layout.find_root(file.path) is not None)
    ),
    detect_directory=lambda directory, _: layout.find_root(directory) is not None,
    get_image_directory=lambda _: "JPEGImages",
    flattens_overlaps=True,
    image_suffixes=(".jpg",),
    needs_validation_split=True,
    keeps_imported_splits=True,
)
