"""The modules and files that PyInstaller would collect, but that SegStudio never loads."""

from pathlib import PurePath

from segstudio.io.images.sample_images import SAMPLE_FILES

UNUSED_CODECS = (
    *("aec", "apng", "bcn", "bitshuffle", "blosc", "blosc2", "brotli", "cfitsio", "exr", "gif", "h5checksum", "lzf"),
    *("lzfse", "lzham", "lzo", "meshopt", "pcodec", "pcx", "pglz", "qoi", "quantize", "rgbe", "snappy", "sperr"),
    *("spng", "sz3", "szip", "tga", "ultrahdr", "wavpack", "zfp", "zopfli"),
)
"""The codecs of imagecodecs that neither SegStudio nor its file readers call."""

EXCLUDED_MODULES = (
    *("dask", "distributed", "onnx", "onnxscript", "torch", "transformers"),  # The extras.
    *("pytest", "setuptools", "tkinter"),
    "readline",  # It is under the GPL.
    "hf_xet",  # The hub client's other protocol. Models are downloaded over HTTPS.
    *("ome_types", "pydantic", "pydantic_core", "pydantic_extra_types", "xsdata"),  # For nd2's conversion to OME.
    *("imageio", "networkx"),  # For the excluded parts of scikit-image.
    *(f"skimage.{name}" for name in ("feature", "filters.rank", "future", "graph", "io", "restoration", "transform")),
    *(f"scipy.{name}" for name in ("fftpack", "integrate", "signal", "stats")),
    *(f"imagecodecs._{name}" for name in UNUSED_CODECS),
    *("PySide6.QtDBus", "PySide6.QtNetwork", "PySide6.QtTest"),
)

_UNUSED_FILE_PATTERNS = (
    "PySide6/**/translations/*",
    "PySide6/**/plugins/egldeviceintegrations/*",
    "PySide6/**/plugins/generic/*",
    *(f"PySide6/**/platforms/*q{name}*" for name in ("eglfs", "linuxfb", "minimal", "vkkhrdisplay", "vnc")),
    *(f"PySide6/**/imageformats/*q{name}*" for name in ("icns", "pdf", "tga", "wbmp")),
    "PySide6/**/platforminputcontexts/*virtualkeyboard*",
    "matplotlib/mpl-data/sample_data/**",
    "pydicom/data/charset_files/*",
    "pyqtgraph/examples/**",
)


def should_bundle(name: str) -> bool:
    """Return whether to bundle the data file or library whose path in the bundle is `name`."""
    path = PurePath(name)
    if path.parent == PurePath("skimage/data") and path.suffix not in (".py", ".pyi"):
        return path.name in SAMPLE_FILES.values()
    return not any(map(path.full_match, _UNUSED_FILE_PATTERNS))
