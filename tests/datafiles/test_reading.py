import bz2
import gzip
import lzma
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simstudy.datafiles import reading
from simstudy.datafiles.reading import read_table
from simstudy.errors import InputError

CLEAN = "group,y,x\nCôté,1.5,10\nB,NA,20\nB,-0.25,30\n"
FRAME = pd.DataFrame({"group": ["Côté", "B", "B"], "y": [1.5, None, -0.25], "x": [10, 20, 30]})
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
VARIANTS = {
    "clean": CLEAN.encode(),
    "semicolons and decimal commas": GERMAN.encode(),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "title": f"Trial 7, by group, in 2024, all of it\n2024\n\n{GERMAN}".encode(),
    "separator hint": f"sep=;\n{GERMAN}".encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n").encode(),
    "trailing separators": CLEAN.replace("0\n", "0,\n").encode(),
    "a dot": CLEAN.replace("NA", ".").encode(),
    "letter case and spaces": CLEAN.replace("group,y", "Group , Y ").replace(",", ", ").encode(),
    "spaces": CLEAN.replace(",", "   ").encode(),
    "write.table": '"group" "y" "x"\n"1" "Côté" 1.5 10\n"2" "B" NA 20\n"5" B -0.25 30\n'.encode(),
    "row names and tabs": "group\ty\tx\nu\tCôté\t1.5\t10\nv\tB\t\t20\nw\tB\t-0.25\t30\n".encode(),
    "row names and commas": "group,y,x\n1,Côté,1.5,10\n2,B,NA,20\n3,B,-0.25,30\n".encode(),
    "a source": f"{CLEAN}Source: Smith, 2020, 14, tables 1, 2, 3\n".encode(),
    "notes": f"{GERMAN};;\nAll values are rounded;;\n* provisional;;\n".encode(),
    "a source under spaces": f"{CLEAN.replace(',', ' ')}Source: the 2020 census\n".encode(),
    "padding": CLEAN.replace("B,", "B\0\0,").encode(),
    "a sentence": f"{CLEAN}\nTaken from the census, 2020\n".encode(),
    "an indented table": f",{CLEAN}Source: us".replace("\n", "\n,").encode(),
    "units": CLEAN.replace("x\n", "x\n,kg,(cm)\n").encode(),
    "totals": f"{CLEAN}Total,1.25,60\nMean,0.625,20\nMax,1.5,30\n\nSource: us\n".encode(),
    "totals first": CLEAN.replace("x\n", "x\nGesamt,1.25,60\n").encode(),
    "a real minus": CLEAN.replace("-", "−").encode(),
    "quoted decimal commas": 'group,y,x\nCôté,"1,5",10\nB,,20\nB,"-0,25",30\n'.encode(),
}


def assert_clean(table):
    np.testing.assert_array_equal(table.numbers("y"), [1.5, np.nan, -0.25])
    np.testing.assert_array_equal(table.numbers("x"), [10, 20, 30])
    codes, labels = table.labels("group")
    assert (list(codes), labels) == ([1, 0, 0], ["B", "Côté"])


@pytest.fixture(params=["short", "as if long"])
def read(tmp_path, request, monkeypatch):
    if request.param == "as if long":
        monkeypatch.setattr("simstudy.datafiles.text.LONG_TEXT", 0)

    def read(content, wanted=()):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, wanted)

    return read


@pytest.mark.parametrize("name", VARIANTS)
def test_text_as_people_save_it(read, name):
    assert_clean(read(VARIANTS[name], ["y", "x"]))


def test_other_formats(tmp_path):
    FRAME.set_index("group").to_parquet(tmp_path / "a.parquet")
    FRAME.astype({"group": "category"}).to_stata(tmp_path / "a.dta", version=118)
    with pd.ExcelWriter(tmp_path / "a.XLSX", engine="openpyxl") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About")
        FRAME.to_excel(book, sheet_name="Data", startrow=3, startcol=1, index=False)
        book.sheets["Data"]["A1"] = "A title"
    for source in (FRAME, *tmp_path.iterdir()):
        assert_clean(read_table(source, ["y"]))
    assert read_table(tmp_path / "a.XLSX", ["y"]).row(0) == "row 5 of a.XLSX"
    assert list(read_table(tmp_path / "a.dta").numbers("group")) == [1, 0, 0]


def test_a_workbook_with_two_fitting_sheets_needs_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME.head(1).to_excel(book, sheet_name="Old")
        FRAME.to_excel(book, sheet_name="New")
    with pytest.raises(InputError, match="Old, New"):
        read_table(tmp_path / "a.xlsx", ["y"])
    assert_clean(read_table(tmp_path / "a.xlsx", ["y"], sheet="new"))


@pytest.mark.parametrize("text", ["y\n1,5\n2\n", "Waiting times\n\ny\n1.5\n2\n"])
def test_a_single_column_needs_no_name(read, text):
    table = read(text)
    assert (table.columns, list(table.numbers("y"))) == (["y"], [1.5, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\nx,y\n1,2\n\n3,two\n", "row 6 of data.csv, column 'y': 'two' is not"),
        ('x,y\n1,"1,234"\n2,987\n', "row 2 .* could mean thousands"),
        ("x;y\n1,5;1.234\n2,5;9876\n", "row 2 .* could mean thousands"),
        ("x;y\n1;2.613\n2;3.043\n", "row 2 .* could mean thousands"),
        ("x\ty\n1\t379\n2\t1.023\n", "row 3 .* could mean thousands"),
        ("x;y\n1;1,5\n2;2.5\n3;3.5\n", "row 2 .* another decimal mark"),
        ("x,y\n1,2\n3,4,5\n", "row 3 .* more values than column names"),
        ("x,y\n" + "1,2\n" * 200 + "3,4,5,6,7\n", "202"),
        ("x,y\n1,2,5\n2,4,5\n", "row 2 .* more values than column names"),
        ("x,y\n1,$5\n2,$6\n3,€7\n", "row 4 .* another unit"),
        ("x,y\n1,5%\n2,0.06\n", "row 3 .* lacks the %"),
        ("x,y\n1,(0.5)\n2,(0.6)\n", "row 2 .* may be negative"),
        ("x,y\n1,yes\n2,maybe\n", "not a plain number"),
        ("x,y\n1,F\n2,M\n", "not a plain number"),
        ("x,y\n1,2.5\n2,no\n", "row 3 .* not a plain number"),
        ("y\n1\n2\nabout 5\n", "row 4 .* not a plain number"),
        ('x,y\n1,1.5\n2,"2,345"\n3,2.25\n', "row 3 .* another decimal mark"),
        ("x,y\na,1\nb,2\nTotal,7\n", "row 4 .* row of totals"),
        ("y\n12.5\n9\n14\n11\n8\n54.5\n", "row 7 .* sums of the other rows"),
        ("x,yy\n1,2\n", "Did you mean 'yy'"),
        ("y,y\n1,2\n", "2 columns called 'y'"),
        ("x,y\n", "no rows"),
        ("1,2\n3,4\n", "no row of column names"),
        ("", "no row of column names"),
        (bytes(range(256)), "not text"),
    ],
)
def test_what_cannot_be_read_one_way_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, ["y"]).numbers("y")


def test_missing_damaged_and_oversized_files(tmp_path, read, monkeypatch):
    for name in ("a.parquet", "a.dta", "a.xlsx"):
        (tmp_path / name).write_bytes(b"nonsense")
    for name in ("a.parquet", "a.dta", "a.xlsx", "absent.csv", "."):
        with pytest.raises(InputError, match="Can't read"):
            read_table(tmp_path / name)
    monkeypatch.setattr(reading, "MOST_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        read(CLEAN)


def test_incomplete_rows_are_counted_and_the_rest_keep_their_names(read):
    table, left_out = read(CLEAN).complete(["y", "x"])
    assert (left_out, list(table.numbers("x")), table.row(1)) == (1, [10, 30], "row 4 of data.csv")
    with pytest.raises(InputError, match=r"row 3 .* infinite"):
        read("y\n1\nInf\n").complete(["y"])


@pytest.mark.parametrize(
    "column",
    [
        "1,234,567.5|1,000|-0.25|NA",
        "1.234.567,5|1.000|-0,25|.",
        "1\u00a0234\u202f567,5|1 000|-0,25|",
        "1'234'567.5|1'000|-.25|NA",
    ],
)
def test_separators_of_thousands_are_read_where_a_cell_proves_them(read, column):
    table = read("x;y\n" + "".join(f"0;{cell}\n" for cell in column.split("|")), ["y"])
    np.testing.assert_array_equal(table.numbers("y"), [1234567.5, 1000, -0.25, np.nan])


@pytest.mark.parametrize("column", ["1,234.5|0,25", "1,234.5|1.234,5", "12,34.5|1", "1 234|1,234"])
def test_separators_that_the_column_contradicts_are_refused(read, column):
    with pytest.raises(InputError, match=r"row [23] of data\.csv"):
        read("x;y\n" + "".join(f"0;{cell}\n" for cell in column.split("|")), ["y"]).numbers("y")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x;y\n1.023,00;1.234\n2;987\n", [1234, 987]),
        ("x;y\n1,5;1,234\n2;987\n", [1.234, 987]),
        ("x;y\n1.5;1.234\n2;987\n", [1.234, 987]),
        ("x,y\n1,3.600\n2,0\n", [3.6, 0]),
        ("x,y\n1,1.234\n2,2.345\n3,500\n", [1.234, 2.345, 500]),
        ("x;y\n1;1.500\n2;500\n", [1500, 500]),
        ("y\n1.234\n2.345\n5\n", [1.234, 2.345, 5]),
        ('x,y\n0.125,"2,000"\n0.375,50\n', [2000, 50]),
        ('x,y\n1,"2,000"\n2,950.25\n', [2000, 950.25]),
        ('x,y\n1,"$1,200"\n2,$950\n', [1200, 950]),
    ],
)
def test_the_rest_of_a_file_tells_thousands_from_decimals(read, text, expected):
    assert list(read(text, ["y"]).numbers("y")) == expected


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ("yes|No|NA", [1, 0, np.nan]),
        ("T|F|T", [1, 0, 1]),
        ("WAHR|FALSCH|", [1, 0, np.nan]),
        ("$1,200.50|-$3|($4.25)| $ - ", [1200.5, -3, -4.25, 0]),
        ("1.200,50 €|3 €|7", [1200.5, 3, 7]),
        ("5%|-0.7 %|0|NA", [0.05, -0.007, 0, np.nan]),
        ("(2.5)|4|3-|１２", [-2.5, 4, -3, 12]),
    ],
)
def test_formatted_cells(read, column, expected):
    alone = read("y\n" + "".join(f'"{cell or "NA"}"\n' for cell in column.split("|")))
    np.testing.assert_array_equal(alone.numbers("y"), expected)
    table = read("x;y\n" + "".join(f"0;{cell}\n" for cell in column.split("|")), ["y"])
    np.testing.assert_array_equal(table.numbers("y"), expected)
    assert bool(table.percentages(["y"])) == ("%" in column)


def test_a_workbooks_numbers_are_never_ambiguous(tmp_path):
    frame = pd.DataFrame({"y": [1.234, 2.345, 500], "z": [1.234, "2,5", 379]}, dtype=object)
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    for source in (tmp_path / "a.xlsx", frame):
        table = read_table(source, ["y"])
        assert list(table.numbers("y")) == table.labels("y")[1] == [1.234, 2.345, 500]
        assert list(table.numbers("z")) == [1.234, 2.5, 379]
    mixed = pd.DataFrame({"n": [50, "2,000", "(3)"]})
    assert list(read_table(mixed).numbers("n")) == [50, 2000, -3]


def test_compressed_files(tmp_path, monkeypatch):
    for suffix, library in {"gz": gzip, "bz2": bz2, "xz": lzma}.items():
        (tmp_path / f"a.csv.{suffix}").write_bytes(library.compress(GERMAN.encode()))
    with ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("data/a.parquet", FRAME.to_parquet())
        archive.writestr("__MACOSX/data/._a.parquet", "")
    for path in tmp_path.iterdir():
        assert_clean(read_table(path, ["y"]))
    (tmp_path / "large.csv.gz").write_bytes(gzip.compress(b"1\n" * 1000))
    monkeypatch.setattr(reading, "MOST_BYTES", 1000)
    with pytest.raises(InputError, match="over the limit"):
        read_table(tmp_path / "large.csv.gz")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1250", ["Příjem", "čas", "płeć", "idő"]),
        ("cp1251", ["Доход", "рост", "Вес"]),
        ("cp1252", ["Größe", "año", "modèle", "µg", "Income £"]),
    ],
)
def test_windows_code_pages(read, encoding, names):
    for name in names:
        content = (f"{name},x\n" + "1.5,2\n" * 300).encode(encoding)
        assert read(content, [name.upper()]).columns == [name, "x"]
    assert read(f"{names[0]},x\n1,2\n".encode(encoding)).columns == [names[0], "x"]


def test_stata_codes_that_share_a_label_stay_apart(tmp_path):
    labels = {"m": {1: "Cox", 8: "Other", 9: "Other"}}
    pd.DataFrame({"m": [1, 8, 9]}).to_stata(tmp_path / "a.dta", value_labels=labels)
    table = read_table(tmp_path / "a.dta", ["m"])
    assert list(table.numbers("m")) == [1, 8, 9]
    assert table.labels("m")[1] == ["Cox", "Other (8)", "Other (9)"]


def test_subtotals_are_left_out_and_named(read):
    table = read("g,y\nA,1\nA,2\nA Total,3\nB,4\nB,6\nB Total,10\nC,5\nC Total,5\nGrand Total,18\n")
    assert list(table.numbers("y")) == [1, 2, 4, 6, 5]
    assert "rows 4, 7, 9, 10," in table.notes[0]


@pytest.mark.parametrize(
    "rows",
    [
        "direct,1|indirect,2|total,3|direct,2|indirect,2|total,4",
        "Ann,170|Bob,165|Max,182",
        "good,1|average,2|bad,3|average,2",
        "Shell,5|Total,9|BP,7",
        "a,1|b,1|c,0|d,1|e,1|f,4",
        "a,100|b,200|c,300",
        "a,50000|b,0.1|c,0.2|d,50000",
        "a,0.25|b,0.5|c,0.75",
        "Cox,1|Cox,2|Model: a new one,3",
        "the first one,1|the first one,2|the first one,",
    ],
)
def test_observations_that_resemble_totals_or_notes_are_kept(read, rows):
    table = read("g,y\n" + rows.replace("|", "\n"), ["g", "y"])
    assert (len(table), table.notes) == (rows.count("|") + 1, ())


@pytest.mark.parametrize(
    "rows",
    [
        "a,1.2|b,3.4|c,5.1|,9.7",
        "a,10.5|b,12.3|,22.8",
        "a,1|b,2|c,3|,6",
        "a,120|b,45|c,2310|d,17|e,2492",
        "a,1.23|b,2.35|c,4.47|d,8.04",  # of digits that the sheet hides
    ],
)
def test_an_unlabelled_total_of_few_rows_is_refused(read, rows):
    with pytest.raises(InputError, match=f"row {rows.count('|') + 2} .* sums of the other rows"):
        read("g,y\n" + rows.replace("|", "\n"), ["y"])


def test_a_dash_that_may_be_a_zero_is_refused(read):
    with pytest.raises(InputError, match=r"row 3 .* may mean 0 or missing"):
        read("x,spent\n1,120\n2,-\n3,900\n").complete(["spent"])
    assert read("x,height\n1,170\n2,-\n3,182\n").complete(["height"])[1] == 1


def test_a_label_in_two_spellings_is_one_label_or_an_error(read):
    assert read("m\nM\u00fcller\nMu\u0308ller\n", ["m"]).labels("m")[1] == ["Müller"]
    assert read("m\na b\na\u00a0b\n", ["m"]).labels("m")[1] == ["a b"]
    assert read("m\na\nA\na\nA\n", ["m"]).labels("m")[1] == ["A", "a"]
    for stray in ("COX", "Cox."):
        with pytest.raises(InputError, match=f"row 3 .* '{stray}', but 'Cox' elsewhere"):
            read(f"m\nCox\n{stray}\nCox\nCox\n", ["m"]).labels("m")
    assert read('n,b\n50,0.1\n50,0.3\n"2,000",0.2\n').labels("n")[1] == [50, 2000]
    with pytest.raises(InputError, match=r"row 4 .* could mean thousands"):
        read('n,b\n50,1\n50,3\n"2,048",2\n').labels("n")


def test_labels_are_numbers_only_if_all_are(read):
    table = read("n,m,id\n100,None,9007199254740993\n20.0,NA,9007199254740992\n20,1,\n")
    assert table.labels("n")[1] == [20, 100]
    assert table.labels("m")[1] == ["1", "NA", "None"]
    assert list(table.labels("id")[0]) == [1, 0, -1]


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.floats(allow_nan=False), max_size=8), st.sampled_from([",.", ";,", "\t,"]))
def test_numbers_are_read_to_the_last_bit(tmp_path_factory, values, marks):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    frame = pd.DataFrame({"x": 0.5, "y": [1.0, *values]})
    frame.to_csv(path, sep=marks[0], decimal=marks[1], index=False)
    assert list(read_table(path, ["y"]).numbers("y")) == [1, *values]


@pytest.mark.parametrize(
    "cells",
    [["1.5", "-2e3", "NA", ""], ["1,5", "2", "n/a"], ["yes", "no"], ["5%", "7.5%"], ["1.234", "5"]],
)
def test_a_long_column_reads_as_a_short_one(cells, tmp_path):
    read = []
    for times in (2, 3000):
        rows = "".join(f"{row}\t{cell}\n" for row, cell in enumerate(cells * times))
        (tmp_path / "long.tsv").write_text(f"id\ty\n{rows}")
        read.append(read_table(tmp_path / "long.tsv", ["y"]).numbers("y"))
    np.testing.assert_array_equal(read[1], np.tile(read[0], 1500))


def test_text_in_a_long_column_is_refused_by_its_row(tmp_path):
    (tmp_path / "long.csv").write_text("x,y\n" + "1,2.5\n" * 6000 + "1,oops\n1,3\n")
    with pytest.raises(InputError, match=r"row 6002 .* 'oops'"):
        read_table(tmp_path / "long.csv", ["y"]).numbers("y")


def test_many_whole_labels_are_numbers_in_their_order():
    ids = [f"{number:03}" for number in range(6000, 0, -1)]
    codes, labels = read_table(pd.DataFrame({"id": [*ids, "7", None]})).labels("id")
    assert labels == list(range(1, 6001))
    assert list(codes) == [*range(5999, -1, -1), 6, -1]
