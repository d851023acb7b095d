"""Choosing columns and rows."""

import io

import pytest

from gradfit.errors import InputError
from gradfit.io import read, select

LONG = "sample,run,dose,effect\nA,1,1,5\nA,2,2,6\nB,1,3,7\nB,1,4,8\n"


def pick(text, **options):
    return select(read(io.StringIO(text)), **options)


def first_row(text, **options):
    points = pick(text, **options)
    return {name: values[0] for name, values in points.x.items()}, points.y[0]


@pytest.mark.parametrize(
    "text",
    [
        "Y, X\n7,5\n3,6\n",
        "name,t,v\na,5,7\nb,6,3\n",
        ",t,v\n0,5,7\n1,6,3\n",
        "Index,t,v\n1,5,7\n2,6,3\n",
        '"t" "v"\n"1" 5 7\n"2" 6 3\n',
        "0,5,7\n1,6,3\n2,7,4\n",
        "t,sigma,v\n5,1,7\n6,1,3\n",
        "t,,v\n5,,7\n6,,3\n",
    ],
)
def test_default_columns(text):
    assert first_row(text) == ({"x": 5}, 7)


def test_a_possible_row_index_needs_a_choice():
    with pytest.raises(InputError, match="--x 1 or --x 2"):
        pick("0,5,7\n1,6,3\n2,9,4\n")


def test_a_date_is_x_wherever_it_stands():
    assert pick("n,day\n7,2024-01-01\n8,2024-01-02\n").y.tolist() == [7, 8]


def test_passed_over_columns_are_mentioned():
    assert "Also there: column 2 ('run')" in pick(LONG).notes[1]


def test_one_column_is_y_or_else_x():
    assert first_row("7\n8\n") == ({"x": 0}, 7)
    assert pick("7\n8\n", need_y=False).x["x"].tolist() == [7, 8]


def test_columns_by_header_or_number():
    text = "Time (s),Volts,Amps\n1,2,3\n2,4,6\n"
    assert first_row(text, x=" VOLTS ", y="1") == ({"x": 2}, 1)
    assert first_row(text, x=["time", 2]) == ({"x1": 1, "x2": 2}, 3)


def test_a_third_column_is_sigma_only_when_told():
    rows = "1,2,0.5\n2,4,0.25\n"
    assert pick("x,y,err\n" + rows).sigma is None
    assert pick("x,y,err\n" + rows, sigma="err").sigma.tolist() == [0.5, 0.25]
    assert pick("x,y,Sigma\n" + rows).sigma.tolist() == [0.5, 0.25]


@pytest.mark.parametrize(
    ("header", "names", "expected"),
    [
        ("v,Time (s),w", "a time tau", ({"time": 2}, 3)),
        ("y,x1,x2", "b0 b1 x1 b2 x2", ({"x1": 2, "x2": 3}, 1)),
        ("A,B,C", "a x c", ({"x": 1}, 2)),
        ("a,b,c", "a x c", ({"x": 1}, 2)),
        ("t,A,C", "a t c", ({"t": 1}, 2)),
        ("x,z,y", "a x z", ({"x": 1, "z": 2}, 3)),
        ("x,y,sigma", "a x sigma", ({"x": 1}, 2)),
        ("t,y,sigma", "a t sigma", ({"t": 1}, 2)),
    ],
)
def test_a_formula_names_its_variables(header, names, expected):
    assert first_row(f"{header}\n1,2,3\n4,5,6\n", variables=names.split()) == expected


def test_where():
    points = pick(LONG, where=["Sample=b", "run=1.0"])
    assert (points.x["x"].tolist(), points.y.tolist(), points.dropped) == ([3, 4], [7, 8], 0)


@pytest.mark.parametrize(
    ("xs", "window", "kept"),
    [
        ("-1 0 1", "0:", [2, 3]),
        ("-1 0 1", ":0", [1, 2]),
        ("1 0 -1", "0:-1", [2, 3]),
        ("2024-01-01T09:00 2024-01-02T09:00 2024-01-03T09:00", ":2024-01-02", [1, 2]),
        ("2024-01-01T09:00 2024-01-02T09:00 2024-01-03T09:00", "2024-01-01 10:00:2024-01-02 10:00", [2]),
        ("00:01:00 00:02:00 00:03:00", "00:01:30:00:02:30", [2]),
        ("00:01:00 00:02:00 00:03:00", "00:01:30:", [2, 3]),
        ("00:01:00 00:02:00 00:03:00", "90:150", [2]),
    ],
)
def test_window(xs, window, kept):
    chosen = pick("{},1\n{},2\n{},3\n".format(*xs.split()), ranges=[window])
    assert chosen.y[chosen.windows.inside(chosen.x["x"])].tolist() == kept


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n1,2\n\n2,inf\n", {}, r"line 4, column 2 \('y'\) is inf"),
        ("x,y,sigma\n1,2,1\n2,3,0\n", {}, r"line 3, column 3 \('sigma'\) is 0"),
        ("x,y\n1,5 mV\n2,1 V\n3,2 V\n", {}, "mix of units"),
        ("x,y\n1,\n2,\n", {}, "value in column 2"),
        ("t,v,v\n1,2,3\n", {"y": "v"}, "columns 2, 3"),
        (LONG, {"y": "efect"}, "Did you mean 'effect'"),
        (LONG, {"y": 0}, "from 1 to 4"),
        (LONG, {"x": "sample"}, "holds text"),
        (LONG, {"where": ["sample=C"]}, "Choose from: A, B"),
        (LONG, {"where": ["sample"]}, "COL=VALUE"),
        (LONG, {"ranges": ["5"]}, "LO:HI"),
        (LONG, {"ranges": ["50:60"]}, "leave none"),
    ],
)
def test_errors_name_the_cause(text, options, message):
    with pytest.raises(InputError, match=message):
        pick(text, **options)


@pytest.mark.parametrize("text", ["time,signal\n1,\n2,\n4,\n", "time;signal\n1;NA\n2;NA\n4;NA\n"])
def test_a_column_with_only_a_header_does_not_turn_x_into_y(text):
    with pytest.raises(InputError, match=r"no values in column 2 \('signal'\)"):
        pick(text)
    assert pick(text, y=1).y.tolist() == [1, 2, 4]


def test_an_empty_column_that_would_have_been_y_is_mentioned():
    points = pick("time,signal,other\n1,,5\n2,,6\n4,,8\n")
    assert points.y_label == "other" and "Passed over column 2 ('signal')" in " ".join(points.notes)


def test_the_number_of_a_replicate_is_not_x():
    assert first_row("sample,Replicate,dose,effect\nA,1,0.5,7\nA,2,0.5,8\nA,1,2,9\n") == ({"x": 0.5}, 7)
