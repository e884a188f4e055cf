"""Class tables as spreadsheets save them."""

import pytest

from segstudio.core.errors import AnnotationError
from segstudio.io.annotations.class_lists import read_class_list


@pytest.mark.parametrize(
    "text",
    [
        "Value;Class\r\n1;cat, wild\r\n2;dog\r\n",
        "Value\tClass\n1\tcat, wild\n2\tdog\n",
        'Value,,Class\n1,,"cat, wild"\n2,,dog\n',
        'Value,Class\n1,"cat, wild"\n  \n2,dog\n,\n',
    ],
)
def test_read_class_list_accepts_spreadsheet_layouts(tmp_path, text):
    (path := tmp_path / "classes.csv").write_bytes(text.encode())
    assert {value: row.name for value, row in read_class_list(path).rows.items()} == {1: "cat, wild", 2: "dog"}


def test_read_class_list_counts_empty_rows_in_error(tmp_path):
    (path := tmp_path / "classes.csv").write_bytes(b"Value,Class\n\nx,cat\n")
    with pytest.raises(AnnotationError, match="row 3: expected a pixel value"):
        read_class_list(path)


@pytest.mark.parametrize("text", ["name,r,g,b\ncat,255,0,0\ndog,0,0,9\n", "r,g,b,name\n255,0,0,cat\n0,0,9,dog\n"])
def test_read_class_list_accepts_name_before_or_after_colour(tmp_path, text):
    (path := tmp_path / "classes.csv").write_text(text)
    assert [row[:2] for row in read_class_list(path).rows.values()] == [("cat", 0xFF0000), ("dog", 9)]


def test_read_class_list_rejects_repeated_value(tmp_path):
    (path := tmp_path / "classes.csv").write_text("1,cat\n1,dog\n")
    with pytest.raises(AnnotationError, match="row 2: the pixel value 1 already has a class name"):
        read_class_list(path)
