import pytest
from data_files import contents, flat, write

from tf1train.data import open_dataset
from tf1train.errors import UserError

PATHS = ["img/a.png", "img/b 2.png", "img/é, c.png"]
NAMES = ["cat", "big dog", "cat"]


@pytest.fixture
def listed(tmp_path):
    write(tmp_path, {path: flat(level) for level, path in enumerate(PATHS)})
    return lambda text, **options: open_dataset(
        write(tmp_path, {"all.csv": text}) / "all.csv", **options
    )


def table(separator, labels=NAMES, quote="", header=None, end="\n", paths=PATHS):
    rows = [*([header] if header else []), *zip(paths, labels, strict=True)]
    return "".join(separator.join(f"{quote}{c}{quote}" for c in row) + end for row in rows)


@pytest.mark.parametrize("labels", [NAMES, ["1", "0", "1"]])
@pytest.mark.parametrize("separator", [" ", "   ", "\t", ";", ",", ", "])
def test_dialects_read_alike(listed, separator, labels):
    quote = '"' if "," in separator else ""
    plain = table(separator, labels, quote)
    headed = table(separator, labels, quote, ("path", "label"))
    forms = [
        plain,
        headed,
        plain.rstrip(),
        table(separator, labels, '"', ("File name", "Kind")),
        "\ufeff" + plain.replace("\n", "\r\n"),
        plain.replace("\n", "\r"),
        plain.replace("/", "\\"),
        "Our pets, spring 2024; checked\n\n" + headed,
        "\n" + headed.replace("\n", f"\n\n{separator}\n") + "# the end\n",
        headed.encode("utf-16"),
        headed.encode("cp1252"),
        headed + headed.splitlines()[0],
        table(separator, PATHS, quote, ("label", "path"), paths=labels)
        if separator.strip(" ")
        else plain,
    ]
    for form in forms:
        assert contents(listed(form)) == list(enumerate(labels)), form


def test_the_heading_picks_among_more_columns(listed):
    rows = "".join(f"{i};{path};{NAMES[i]};{i + 5}\n" for i, path in enumerate(PATHS))
    assert contents(listed(";file;Label;size\n" + rows)) == list(enumerate(NAMES))
    assert contents(listed("id;file;pet;size\n" + rows, label_key="pet")) == list(enumerate(NAMES))
    for header, message in (
        ("id;file;pet;size\n", "columns: id, file, pet, size"),
        ("", "no header"),
    ):
        with pytest.raises(UserError, match=message):
            listed(header + rows)


def test_a_row_of_units_under_the_heading_is_not_the_heading(listed):
    rows = "".join(f"{path};{NAMES[i]};{i + 5}\n" for i, path in enumerate(PATHS))
    assert contents(listed("file;label;size\n-;name;kB\n" + rows)) == list(enumerate(NAMES))


def test_a_split_column_is_obeyed(listed):
    dataset = listed("path;label;split\nimg/a.png;0;train\nimg/b 2.png;0;val\n")
    assert (contents(dataset, "train"), contents(dataset, "validation")) == ([(0, "0")], [(1, "0")])


def test_numbers_as_spreadsheets_write_them(listed):
    assert listed(table(";", ["1.000e+00", "00", "2,00"])).whole().labels.tolist() == [1, 0, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("img/a.png,0\nimg/b 2.png,\n", "line 2: expected a path and a label"),
        ("path,label\nimg/b 2.png,\nimg/a.png,0\n", "line 2: expected a path and a label"),
        ("img/a.png 0\n\nimg/b 2.png 0.5\n", "line 3: the label '0.5'"),
        ("img/a.png,0\nTotal,1\n", "line 2: expected a path and a label"),
        ("img/a.png,0\nimg/b 2.png,N/A\n", "line 2: the label 'N/A'"),
        ("elsewhere/a.png 0\n", "Line 1 is 'elsewhere/a.png 0'"),
    ],
)
def test_a_faulty_line_is_named(listed, text, message):
    with pytest.raises(UserError, match=message):
        listed(text)


def test_a_missing_first_file_is_a_bad_example_and_not_a_header(listed):
    split = listed("img/gone.png 0\nimg/a.png 1\n").whole()
    assert len(split) == 2 and "gone.png: no such file" in split.first_problem()


def test_a_folder_with_a_list_for_each_split(tmp_path):
    files = {"train/x/1.png": flat(1), "val/1.png": flat(2), "classes.txt": "ant\nbee\n"}
    write(tmp_path, {**files, "train.txt": "x/1.png 1\n", "val.txt": f"{tmp_path}/val/1.png 0\n"})
    dataset = open_dataset(tmp_path)
    assert contents(dataset, "train") == [(1, "bee")]
    assert contents(dataset, "validation") == [(2, "ant")]


@pytest.mark.parametrize("name", ["labels.csv", "labels.txt"])
def test_ids_beside_a_folder_of_images(tmp_path, name):
    write(
        tmp_path, {"images/7.png": flat(1), "images/8.png": flat(2), name: "id,breed\n7,a\n8,b\n"}
    )
    assert contents(open_dataset(tmp_path)) == [(1, "a"), (2, "b")]
