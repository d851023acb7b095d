"""Finding the table in text files."""

import io
import json
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gradfit.errors import InputError
from gradfit.io import read, select

ROWS = [[1, 2.5], [2, -3.5], [3, 4.25], [4, 5.5]]
BODY = "1,2.5\n2,-3.5\n3,4.25\n4,5.5\n"
SPACED = BODY.replace(",", " ")


def table_of(text, **options):
    return read(io.StringIO(text), **options)


def numbered(start, stop, form="{0},{0}.5\n"):
    return "".join(map(form.format, range(start, stop)))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (BODY, ["", ""]),
        ("t,v\n" + BODY + "Total,8.75\n", ["t", "v"]),
        ("# t v\n" + BODY, ["t", "v"]),
        ("A title\n" + BODY, ["", ""]),
        ("A title,\n,\nt,v\n" + BODY, ["t", "v"]),
        ("4\n0.5\nDATA\n" + BODY, ["", ""]),
        ("10,200\nt,v\n" + BODY, ["t", "v"]),
        ("".join(f"Key {chr(65 + i)}: {i}\n" for i in range(26)) + BODY, ["", ""]),
        ("sep=,\nt,v,\n" + BODY.replace("\n", ",\n"), ["t", "v"]),
        (",220.0\n" + BODY, ["", "220.0"]),
        ("nm,400\n" + BODY, ["nm", "400"]),
        ('"Time\n(s)",v\n' + BODY, ["Time (s)", "v"]),
        ("Time (s) Height (m)\n" + SPACED, ["Time (s)", "Height (m)"]),
        ("Raman shift   Counts\n-----   -----\n" + SPACED, ["Raman shift", "Counts"]),
        ("Gain: 5\n" + SPACED, ["", ""]),
        ("t,v\n" + BODY.replace("\n", ",ok\n"), ["t", "v", ""]),
        ("Data:  t   v\n" + SPACED, ["t", "v"]),
        ("t\t\tv\n1\t\t2.5\n2\t-3.5\n3\t\t4.25\n4\t5.5\n", ["t", "v"]),
        ("1.0D0 0.25D+01\n2 −3.5\n3 .4250+001\n4 5.5 # checked\n", ["", ""]),
        ('1,"2,5"\n2,"-3,5"\n3,"4,25"\n4,"5,5"\n', ["", ""]),
        ("1 s,2.5 mV\n2 s,-3.5 mV\n3 s,4.25 mV\n4 s,5.5 mV\n", ["", ""]),
        ("1,2.5\n\n2,-3.5\n# 9,9\n3,4.25\r\r\n4,5.5\x1a", ["", ""]),
        ("t,v\n" + BODY.replace(",", "\t"), ["t", "v"]),
        ("t\tv\n" + BODY, ["t", "v"]),
        ('"t,v"\n' + "".join(f'"{t},{v}"\n' for t, v in ROWS), ["t", "v"]),
        ("".join(f'"{t},""{v}""",,\n' for t, v in ROWS), ["", ""]),
        ("t;v\n" + "".join(f'"{t};{v}"\n'.replace(".", ",") for t, v in ROWS), ["t", "v"]),
        ("t, v\n1,0, 2,5\n2,0, -3,5\n3,0, 4,25\n4,0, 5,5\n", ["t", "v"]),
        ("1,25×10^-1\n2,-3.5 x 10^0\n3,4.25\n4,0.55*10^1\n", ["", ""]),
        ("t\tv\ns\tmV\n\tsample A\n" + BODY.replace(",", "\t"), ["t", "v"]),
        ("t,v\ncm⁻¹,J/(g K)\n" + BODY, ["t", "v"]),
        ("# encoding: latin-1\nt,µ\n" + BODY, ["t", "µ"]),
        ("| t | v |\n|---|---|\n" + "".join(f"| {t} | {v} |\n" for t, v in ROWS), ["t", "v"]),
    ],
)
def test_the_table_is_found(text, names):
    table = table_of(text)
    assert_array_equal(np.asarray(table), ROWS)
    assert table.names == names


def test_units_label_the_columns():
    table = table_of("Wave;Height\n[nm];mV\n" + BODY.replace(",", ";"))
    assert (table.units, table.labels) == (["nm", "mV"], ["Wave (nm)", "Height (mV)"])
    assert "Wave (nm)" in repr(table)


@pytest.mark.parametrize("intruder", ["overload", "foo,bar", "7,1,2,3", "7", "7,ERR", "ERR,7", "7,NA", "x,y"])
@pytest.mark.parametrize("position", [1, 2, 10, 19])
def test_a_bad_line_never_cuts_the_table_short(intruder, position):
    points = select(table_of(f"x,y\n{numbered(0, position)}{intruder}\n{numbered(position, 20)}"))
    assert_array_equal(points.x["x"], np.arange(20))
    assert points.dropped == 1
    assert f"(line {position + 2})" in points.notes[1]


@pytest.mark.parametrize("cell", ["#DIV/0!", "#NV", "#WERT!", "about 0.5", "ERR"])
def test_a_spoiled_first_row_is_not_the_header(cell):
    points = select(table_of(f"t,v\n{cell},7.25\n{BODY}"))
    assert (points.x_label, points.y_label, points.dropped, len(points.y)) == ("t", "v", 1, 4)


@pytest.mark.parametrize("header", ["time,signal", "time, signal", "time;signal", "time\tsignal"])
def test_a_header_of_two_names_over_one_column_needs_a_choice(header):
    table = table_of(f"{header}\n2.5\n3.5\n5.5\n")
    with pytest.raises(InputError, match=r"no values in column 2 \('signal'\).*--y 1"):
        select(table)
    assert select(table, y=1).y.tolist() == [2.5, 3.5, 5.5]


@pytest.mark.parametrize("header", ["Height, mm", "Counts per bin, first run", "Ratio (a,b)"])
def test_one_name_may_have_a_comma(header):
    assert select(table_of(f"{header}\n2.5\n3.5\n5.5\n")).y_label == header


def test_a_quoted_column_is_split_only_if_its_header_is():
    rows = '"1,5"\n"2,7"\n"3,9"\n'
    assert table_of('"v"\n' + rows).y.tolist() == [1.5, 2.7, 3.9]
    assert table_of('"t,v"\n' + rows).y.tolist() == [5, 7, 9]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (numbered(0, 5, "{0},{0}.5 ± 0.1\n"), r"column 2 holds text or mixed units, such as '0.5 ± 0.1'"),
        ("1,5 mV\n2,1 V\n3,2 V\n", "column 2 holds text or mixed units"),
        (numbered(0, 5, "({0}, {0}.5)\n"), r"Line 3 is '\(2, 2.5\)'"),
        ("1,2,3,4,5\n2.5,3.5,4.5,6.5,9.5\n", "run along the lines.*--layout rows or --layout columns"),
    ],
)
def test_numbers_that_cannot_be_read_are_not_passed_over(text, message):
    with pytest.raises(InputError, match=message):
        select(table_of(text))


def test_settings_beside_the_table_are_not_x():
    settings = ["Record Length,100,", "Sample Interval,1e-5,", "Source,CH1,"] + [",,"] * 97
    table = table_of("".join(f"{setting},{row}e-5,{row}.5,\n" for row, setting in enumerate(settings)))
    assert (table.x[7], table.y[7]) == (7e-5, 7.5)


def test_a_record_number_after_the_time_is_not_y():
    assert table_of("time,record,level\n" + numbered(5, 9, "10:0{0}:00,{0},{0}.5\n")).y[0] == 5.5


def test_a_stray_word_in_one_column_keeps_the_row_numbers():
    points = select(table_of("counts\n5\n9\n2\nERR\n4\n8\n1\n"))
    assert_array_equal(points.x["x"], [0, 1, 2, 4, 5, 6])


@pytest.mark.parametrize("labels", ["A B C 007", "1 B C D", "A B 12 13 E F"])
@pytest.mark.parametrize("gap", [None, 1, 2])
def test_a_list_of_labelled_readings_is_read_whole(labels, gap):
    rows = [(label, "" if row == gap else row) for row, label in enumerate(labels.split())]
    table = table_of("name,reading\n" + "".join(f"{label},{reading}\n" for label, reading in rows))
    assert table.columns[0].texts().tolist() == labels.split()
    assert_array_equal(table["reading"], [np.nan if reading == "" else reading for _, reading in rows])


def test_settings_under_a_header_are_no_labels_of_the_table():
    settings = "".join(f"Key {chr(65 + i)},{i}\n" for i in range(26))
    assert_array_equal(np.asarray(table_of(f"Key,Value\n{settings}{BODY}")), ROWS)


def test_a_short_row_between_spaces_is_not_shifted():
    table = table_of("1 2 3\n2 3 4\n3 5\n4 5 6\n")
    assert (table[2].tolist(), table.broken) == ([2, 3, 5], 1)


def test_unquoted_thousands_are_not_taken_for_a_column():
    with pytest.raises(InputError, match="line 3 and 2 more have more numbers than the header"):
        table_of("t,v\n1,500\n2,1,200\n3,1,300\n4,1,400\n5,900\n")


def test_numbers_set_apart_above_a_sorted_table_are_metadata():
    assert table_of("20,2\n\n" + numbered(0, 20)).x.tolist() == list(range(20))


def test_columns_may_differ_in_length():
    table = table_of("a,b,c,d\n" + numbered(0, 4, "{0},1.5,{0},2.5\n") + numbered(4, 30))
    assert (len(table), np.isfinite(table["d"]).sum()) == (30, 4)


@pytest.mark.parametrize("between", ["\n", "Scan two\n", "\nt,v\n", "t,v\n"])
def test_two_tables_of_like_size_need_a_choice(between):
    text = "t,v\n" + numbered(0, 9) + between + numbered(0, 8)
    with pytest.raises(InputError, match=r"2 tables.*--table N"):
        table_of(text)
    assert len(table_of(text, table=2)) == 8


def test_a_much_smaller_table_is_mentioned():
    table = table_of(numbered(0, 40) + "\nPeaks\n" + numbered(0, 4))
    assert len(table) == 40
    assert "43–46" in table.notes[-1]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1 234,5", "7"], [1234.5, 7]),
        (["1,234,567", "2,000"], [1234567, 2000]),
        (["(1,234.5)", "2.5-"], [-1234.5, -2.5]),
        (["1.234", "2.000"], [1.234, 2]),
    ],
)
def test_the_column_shows_its_decimal_mark(cells, values):
    assert table_of(f"1;{cells[0]}\n2;{cells[1]}\n").y.tolist() == values


def test_points_among_whole_numbers_between_semicolons_need_a_choice():
    with pytest.raises(InputError, match="--decimal"):
        select(table_of("1;950\n2;1.438\n"))


def test_an_ambiguous_comma_needs_a_choice():
    text = "1\t1,234\n2\t2,345\n"
    with pytest.raises(InputError, match=r"1,234 may be 1\.234 or 1234.*--decimal"):
        select(table_of(text))
    assert [table_of(text, decimal=mark).y[0] for mark in ",."] == [1.234, 1234]


@pytest.mark.parametrize("text", ["v\n3,5\n1,25\n2,5\n", "3,5\n1,05\n2,5\n"])
def test_one_column_of_decimal_commas_is_not_taken_for_two(text):
    with pytest.raises(InputError, match="--decimal"):
        table_of(text)
    assert table_of(text, decimal=",").y[0] == 3.5


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("2024-03-14", "2024-03-14"),
        ("2024-03-14 10:30:00.5", "2024-03-14T10:30:00.5"),
        ("2024-03-14T10:30:00+05:30", "2024-03-14T05:00"),
        ("14/03/2024", "2024-03-14"),
        ("3/14/24 1:05 PM", "2024-03-14T13:05"),
        ("04.03.2024", "2024-03-04"),
        ("March 2024", "2024-03-01"),
        ("14 Mar 2024", "2024-03-14"),
    ],
)
def test_dates(cell, moment, separator):
    assert_array_equal(table_of(f"{cell}{separator}1.5\n" * 3).x, np.datetime64(moment))


def test_day_and_month_need_a_choice_only_if_used():
    text = "01/02/2024,1,5\n01/03/2024,2,6\n"
    with pytest.raises(InputError, match="--dayfirst or --monthfirst"):
        select(table_of(text))
    assert select(table_of(text), x=2).y.tolist() == [5, 6]
    assert table_of(text, dayfirst=False).x[1] == np.datetime64("2024-01-03")


def test_a_date_takes_the_time_beside_it():
    table = table_of("2024-01-01,23:00:00,1\n2024-01-02,01:00:00,2\n")
    assert (np.diff(table.x)[0], table.y.tolist()) == (np.timedelta64(2, "h"), [1, 2])


@pytest.mark.parametrize(
    ("times", "seconds"),
    [
        (["23:59:58", "23:59:59", "00:00:01"], [86398, 86399, 86401]),
        (["25:00:00", "00:00:01.5", "1:00:00"], [90000, 1.5, 3600]),
        (["10:00:00", "09:00:00", "08:00:00"], [36000, 32400, 28800]),
        (["59:58", "59:59", "1:00:00"], [3598, 3599, 3600]),
    ],
)
def test_times(times, seconds):
    assert (table_of("".join(f"{time},1\n" for time in times)).x / np.timedelta64(1, "s")).tolist() == seconds


def in_random_dialect(rng):
    """A file's bytes, with the values and names that it holds."""
    separator = rng.choice([",", ", ", ";", "\t", " ", "   "])
    spaces = not separator.strip(" ")
    width = rng.randint(2, 5)
    values = np.array([[rng.gauss(0, 1) for _ in range(width)] for _ in range(rng.randint(4, 30))])
    values *= 10.0 ** rng.randint(-8, 8)
    if rng.random() < 0.7:
        values = values[np.argsort(values[:, 0])[:: rng.choice([1, -1])]]
    if rng.random() < 0.3:
        values[rng.randrange(len(values)), rng.randrange(1, width)] = np.nan
    quote = rng.choice(["", "", '"'])
    mark = rng.choice(".,") if quote or "," not in separator else "."
    signs = str.maketrans({".": mark, "e": rng.choice("eED"), "-": rng.choice("--−")})
    hole = rng.choice(["NA", "nan"] + [""] * (not spaces))
    ending = rng.choice(["", "", separator])

    def line(cells):
        return separator.join(f"{quote}{cell}{quote}" for cell in cells) + ending

    lines = [line(hole if np.isnan(v) else repr(v).translate(signs) for v in row) for row in values.tolist()]
    if rng.random() < 0.3:
        lines.insert(rng.randrange(1, len(lines)), "")
    names = [""] * width
    above = rng.sample(
        ["Report", "Gain: 5", "1024", "0.5", "Date: 2024-01-01", "", "# note"], rng.randint(0, 4)
    )
    if rng.random() < 0.6:
        names = rng.sample(["time", "signal", "Höhe", "ref", "T", "dose"], width)
        above.append(rng.choice(["", "# "]) + line(names))
        above += [line(["[µs]"] * width)] * (rng.random() < 0.3)
    below = rng.choice([[], ["End"], ["", "Checksum: 77", "3"]])
    text = rng.choice(["\n", "\r\n", "\r"]).join(above + lines + below + [""] * rng.randint(0, 2))
    encodings = ["utf-8", "utf-8-sig", "utf-16"] + ["latin-1", "utf-16-le"] * ("−" not in text)
    return text.encode(rng.choice(encodings)), values, names


def test_random_dialects_are_read_back_exactly():
    for seed in range(600):
        data, values, names = in_random_dialect(random.Random(seed))
        table = read(io.BytesIO(data))
        assert_array_equal(np.asarray(table), values, err_msg=f"seed {seed}")
        assert table.names == names, f"seed {seed}"


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 12)):
        start = rng.randrange(len(data) + 1)
        junk = rng.choice(
            [rng.randbytes(1), b"", b"\n", b'"', b",", b";", b" ", b":", b"#", b"1/2/24", b"e999"]
        )
        data[start : start + rng.choice([0, 1, 5, 200])] = junk
    return bytes(data)


def test_damaged_files_are_read_or_refused():
    outcomes = set()
    for seed in range(500):
        rng = random.Random(seed)
        try:
            outcomes.add(
                np.isfinite(select(read(io.BytesIO(damaged(in_random_dialect(rng)[0], rng)))).y).all()
            )
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_instrument_files(shared):
    folder = shared / "instruments"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        points = select(read(folder / name), x=expected["x_column"], y=expected["y_column"])
        x, y = points.x["x"], points.y
        x = x / np.timedelta64(1, "s") if x.dtype.kind == "m" else x
        assert (len(y), points.dropped) == (expected["rows"], 0), name
        assert [[x[0], y[0]], [x[-1], y[-1]]] == [expected["first"], expected["last"]], name
        assert y.sum() == pytest.approx(expected["y_sum"]), name


def test_nist_files_need_no_options(shared):
    for path in sorted(shared.glob("nist/*/*.dat")):
        assert_array_equal(read(path).y, np.loadtxt(path, skiprows=60)[:, 0], err_msg=path.name)
