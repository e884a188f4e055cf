"""The package's lazily imported names."""

import pydoc

import segstudio


def test_help_and_dir_list_the_public_names():
    assert {"Cutout", "open_project", "segment"} <= set(dir(segstudio))
    help_text = pydoc.render_doc(segstudio, renderer=pydoc.plaintext)
    assert [name for name in dir(segstudio) if f"{name}(" not in help_text] == []
