import csv
import io

import pytest

from keras_stn.io.csv_tables import RowError, Table, read_table, write_table


@pytest.mark.parametrize(
    "text",
    [
        "Path,ClassId\na.png,1\nb.png,2\n",
        "\ufeffpath;CLASS_ID\r\na.png;1\r\n\r\n;\r\nb.png;2",
        "Signs, 2011\n\n ClassId \tNote\tPath\n1\tx\ta.png\n2.0\t\tb.png\n",
        '"Path", "ClassId"\r"a.png", "1"\r"b.png", "2"\r',
    ],
)
def test_read_table_accepts_any_dialect(text):
    rows = read_table(text.encode(), "table.csv", ["Path", "ClassId"])
    actual = [(row.cells["Path"], row.parse_index("ClassId", 3)) for row in rows]
    assert actual == [("a.png", 1), ("b.png", 2)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,label\né,1".encode("cp1252"), "is not UTF-8"),
        (b"name,class\na,1", "has no header with the columns name and label"),
        (b"name,label\n" + b"x" * 200_000, "row 2: field larger"),
    ],
    ids=["encoding", "header", "field_size"],
)
def test_read_table_rejects_invalid_file(content, message):
    with pytest.raises(ValueError, match=rf"table\.csv {message}"):
        read_table(content, "table.csv", ["name", "label"])


@pytest.mark.parametrize("cell", ["3", "-1", "1.5"])
def test_parse_index_rejects_value_outside_range(cell):
    (row,) = read_table(f"label\n{cell}".encode(), "table.csv", ["label"])
    with pytest.raises(
        RowError, match=f'row 2: label is "{cell}", expected an integer from 0 to 2'
    ):
        row.parse_index("label", 3)


def test_table_selects_most_preferred_synonym():
    table = Table("file,path\na,b", "table.csv", ["image"], synonyms={"image": ["path", "file"]})
    assert table.rows[0].cells == {"image": "b"}


def test_write_table_escapes_formulas():
    file = io.StringIO()
    write_table(file, ["name"], [["=1+1"], ['a,"b"'], ["знак"], [-1.5]])
    cells = [cell for (cell,) in csv.reader(io.StringIO(file.getvalue()))]
    assert cells == ["name", "'=1+1", 'a,"b"', "знак", "-1.5"]


def test_get_text_unescapes_only_formulas():
    rows = read_table(b"name\n'=1+1\n'quoted", "table.csv", ["name"])
    assert [row.get_text("name") for row in rows] == ["=1+1", "'quoted"]
