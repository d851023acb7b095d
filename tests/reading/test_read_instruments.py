"""Formats that are read by their specification, and the commands that take a file's every table."""

import csv
import io

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gradfit.cli.app import run
from gradfit.errors import InputError
from gradfit.io import read


def table_of(text, **options):
    return read(io.StringIO(text), **options)


def jcamp(data, form="XYDATA=(X++(Y..Y))", count=8):
    return (
        "##TITLE=film\n##JCAMP-DX=4.24 $$ remark\n##XUNITS=1/CM\n##YUNITS=ABSORBANCE\n##XFACTOR=2\n"
        f"##YFACTOR=0.5\n##FIRSTX=400\n##LASTX=414\n##NPOINTS={count}\n##{form}\n{data}\n##END=\n"
    )


@pytest.mark.parametrize(
    "data",
    [
        "200 10 12 14 16\n204 -5 -5 -5 0",
        "200 1.0E+01, 12, 14, 16\n204 -5, -5, -5, 0",
        "200+10+12+14+16\n204-5-5-5+0",
        "200A0A2A4A6\n204eee@",
        "200A0A2A4A6\n204eU@",
        "200A0KKK\n203A6k1%%N\n207@",
        "200A0KU\n203A6k1%TN $$ remark\n207@",
    ],
)
def test_jcamp_in_each_packed_form(data):
    table = table_of(jcamp(data))
    assert (table.x.tolist(), table.y.tolist()) == (
        list(range(400, 415, 2)),
        [5, 6, 7, 8, -2.5, -2.5, -2.5, 0],
    )
    assert table.labels == ["x (1/CM)", "y (ABSORBANCE)"]


def test_jcamp_pairs_and_linked_blocks():
    pairs = jcamp("1,2; 3,4\n5,6", "XYPOINTS=(XY..XY)", 3)
    commas = jcamp("0,5, 2,5\n1,5, 3,5", "XYPOINTS=(XY..XY)", 2).replace("=400", "=1,0")
    linked = f"##TITLE=both\n##JCAMP-DX=5\n##DATA TYPE=LINK\n{pairs}{commas}##END=\n"
    assert np.asarray(table_of(linked, table=1)).tolist() == [[2, 1], [6, 2], [10, 3]]
    assert np.asarray(table_of(linked, table=2)).tolist() == [[1, 1.25], [3, 1.75]]


def test_jcamp_real_and_imaginary_pages_are_columns():
    table = table_of(
        "##TITLE=a\n##JCAMP-DX=5\n##NTUPLES=FID\n##VAR_NAME=TIME,REAL,IMAG\n##SYMBOL=X,R,I\n##VAR_DIM=3,3,3\n"
        "##UNITS=S,V,V\n##FIRST=0,2,3\n##LAST=1,6,9\n##FACTOR=0.5,2,3\n##PAGE=N=1\n"
        "##DATA TABLE=(X++(R..R)), XYDATA\n0ABC\n##PAGE=N=2\n##DATA TABLE=(X++(I..I)), XYDATA\n0AbC\n##END=\n"
    )
    assert table.labels == ["TIME (S)", "REAL (V)", "IMAG (V)"]
    assert np.asarray(table).tolist() == [[0, 2, 3], [0.5, 4, -6], [1, 6, 9]]


def test_touchstone_records_run_over_lines():
    rows = "".join(f"{f} 11 0 12 0 13 0 ! first\n 21 0 22 0 {f}3 0\n 31 0 32 0 33 0\n" for f in (1, 2))
    table = table_of(f"! three ports\n# MHz S DB R 50\n{rows}")
    assert (table.labels[:2], table["dBS23"].tolist()) == (["freq (MHz)", "dBS11 (dB)"], [13, 23])


def test_touchstone_two_ports_have_an_order_of_their_own_and_may_list_noise():
    text = "# GHz S RI R 50\n1 11 0 21 0 12 0 22 0\n2 11 0 21 0 12 0 22 0\n1 2.5 .5 40 .2\n"
    assert (table_of(text)["ReS21"].tolist(), table_of(text, table=2).y.tolist()) == ([21, 21], [2.5])
    keywords = (
        "[Version] 2.0\n# Hz Z RI\n[Number of Ports] 2\n{}\n[Reference]\n50 50\n[Network Data]\n{}\n[End]"
    )
    assert table_of(keywords.format("[Two-Port Data Order] 12_21", "1 11 0 12\n0 21 0 22 0"))["ReZ21"] == 21
    assert table_of(keywords.format("[Matrix Format] Lower", "1 11 0\n21 0 22 0"))["ReZ22"] == 22


def test_a_comment_of_two_units_is_no_touchstone_file():
    assert table_of("# Hz dB\n1 2\n3 4\n").names == ["Hz", "dB"]


@pytest.mark.parametrize(
    "bank",
    [
        "3 1 CONST 1000 5 0 0\n     498 2   50210123456       0       0",
        "3 1 CONST 1000 5 0 0 STD\n498 502 123456",
        "3 1 CONST 1000.0 5.0 0 0 ESD\n    498.     22.    502.     23. 123456.    351.",
        "3 3 CONS 1000 5 0 0 FXYE\n1000 498 22\n1005 502 23\n1010 123456 351",
    ],
)
def test_gsas_in_each_form(bank):
    table = table_of(f"Quartz\n# remark\nBANK 1 {bank}\n")
    assert_allclose([table.x, table.y], [[10, 10.05, 10.1], [498, 502, 123456]])


SPEC = (
    "#F a\n#E 1\n\n#S 1 ascan th\n#L Two Theta  Monitor  Detector\n"
    "1 9 2\n@A 7 7\\\n7 7 7\n2 9 4\n3 9 6\n4 9\n"
    "\n#S 2 aborted\n#L chi  Detector\n\n#S 3 ascan chi\n#L chi  Detector\n5 15\n6 18\n7 21\n"
)


def test_spec_scans_keep_their_numbers():
    first = table_of(SPEC, table=1)
    assert (first.names[0], first.y.tolist(), first.broken) == ("Two Theta", [2, 4, 6], 1)
    assert table_of(SPEC, table=3).x.tolist() == [5, 6, 7]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (jcamp("200 1 2 3"), "JCAMP-DX.*announces 8 points but holds 3"),
        (jcamp("200A0KKK\n203A7k1%%N"), "check value on line 12"),
        (jcamp("200A0Z99999999"), "a count that cannot be applied"),
        ("# GHz S MA R 50\n1 2 3\n2 3 4 5 6\n3 1 1\n", "Touchstone.*line 3"),
        ("a\nBANK 1 9 1 CONST 1000 5 0 0 STD\n     498\n", "GSAS.*announces 9 points"),
        ("a\nBANK 1 1 1 RALF 1 2 3 4 ALT\n 1 2 3\n", "GSAS.*RALF"),
        (SPEC, r"3 tables \(1: #S 1 ascan th; 2"),
        ('<?xml version="1.0"?>\n<counts>\n1 2\n3 4\n</counts>', "XML"),
        ("VAMAS Surface Chemical Analysis Standard\n1\n2\n3\n4\n", "VAMAS"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_is_refused_by_name(text, message):
    with pytest.raises(InputError, match=message):
        table_of(text)


@pytest.fixture
def command(tmp_path, capsys):
    def call(name, text, *arguments):
        (path := tmp_path / "data.txt").write_text(text)
        assert run([name, str(path), *arguments]) == 0
        return capsys.readouterr().out

    return call


PAIRS = "blank,,dye,\nnm,Abs,nm,Abs\n1,2,10,30\n2,4,20,60\n3,6,30,90\n,,40,120\n"


@pytest.mark.parametrize(
    ("text", "arguments", "label", "expected"),
    [
        (PAIRS, [], "curve", [("blank", 2, 3), ("dye", 3, 4)]),
        (PAIRS, ["--range", "2:30"], "curve", [("blank", 2, 2), ("dye", 3, 3)]),
        (SPEC, [], "table", [("1", 2, 3), ("3", 3, 3)]),
        ("Time,0,1,2,3\nA1,0,2,4,6\nA2,0,3,6,9\n", [], "curve", [("A1", 2, 4), ("A2", 3, 4)]),
    ],
    ids=["pairs", "window", "scans", "rows"],
)
def test_batch_fits_each_curve(command, text, arguments, label, expected):
    rows = csv.DictReader(io.StringIO(command("batch", text, "--model", "slope*x", *arguments)))
    assert [(row[label], round(float(row["slope"]), 6), int(row["n_points"])) for row in rows] == expected


def test_show_tells_what_was_understood(command):
    shown = command("show", "Run 7\nt,U\ns,mV\n0,1.5\n1,-999\n2,1.7\n3,1.8\nEnd\x1b[2J\n")
    assert "2  U     mV    numbers  1        1.5, nan, 1.7" in shown
    assert all(part in shown for part in ("begin on line 4", "-999 in 1 row", "Ignored 1 line"))
    assert "A fit takes 3 points: x is column 1 ('t'), y is column 2 ('U')." in shown


def test_show_lists_every_table_and_any_doubt(command):
    assert all(part in command("show", SPEC) for part in ("holds 3 tables", "Two Theta", "Table 3: #S 3"))
    assert "Two Theta" not in command("show", SPEC, "--table", "3")
    assert "A fit would stop" in command("show", "01/02/2024,1\n01/03/2024,2\n")
