"""Tables that do not stand in plain columns, and numbers that are not what they seem."""

import io
import json

import numpy as np
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

from gradfit.cli.app import run
from gradfit.errors import InputError
from gradfit.io import read, select

NOISE = np.random.default_rng(0).normal(size=(40, 30)).round(3)
PEAK = np.random.default_rng(0).poisson(100 + 3000 * np.exp(-(((np.arange(203) - 90) / 6) ** 2)))
STEPS = np.arange(12)


def table_of(text, **options):
    return read(io.StringIO(text), **options)


def points(text, y=None, **options):
    chosen = select(table_of(text, **options), y=y)
    return chosen.x["x"].tolist(), chosen.y.tolist()


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def side_by_side(*columns, separator=","):
    height = max(map(len, columns))
    return lines(
        zip(*([*column, *[""] * (height - len(column))] for column in columns), strict=True), separator
    )


X1, Y1, X2, Y2 = 600.0 - STEPS, NOISE[:12, 0], 450 - 2.0 * np.arange(20), NOISE[:20, 1]


@pytest.mark.parametrize(
    ("header", "key"),
    [
        ("blank,,dye,\nWavelength (nm),Abs,Wavelength (nm),Abs\n", "dye"),
        ("blank,,dye,\nWavelength (nm),Abs,Wavelength (nm),%T\n", "dye %T"),
        ("X1,Y1,X2,Y2\n", "Y2"),
        ("t_control,od_control,t_drug,od_drug\n", "od_drug"),
        ("A,B,C,D\ns,V,s,V\n,first,,second\n", "second"),
        ("UV,,Salt,\nml,mAU,ml,mS/cm\n", "salt"),
        ("blank,,dye,\n", "dye"),
        ("", 4),
    ],
)
@pytest.mark.parametrize("separator", [",", "\t"])
def test_each_y_goes_with_its_own_x(header, key, separator):
    text = header.replace(",", separator) + side_by_side(X1, Y1, X2, Y2, separator=separator)
    assert points(text, key) == (X2.tolist(), Y2.tolist())
    first = select(table_of(text))
    assert (first.x["x"].tolist(), first.y.tolist(), first.dropped) == (X1.tolist(), Y1.tolist(), 0)


@pytest.mark.parametrize("header", ["", "t," + ",".join(f"A{well}" for well in range(1, 25)) + "\n"])
def test_wells_that_fall_steadily_are_no_second_x(header):
    wells = np.exp(-STEPS[:, None] / np.linspace(2, 9, 24)) + 0.01 * NOISE[:12, :24]
    assert all(points(header + lines(np.c_[STEPS, wells]), y)[0] == STEPS.tolist() for y in range(2, 26))


def test_a_ramp_with_a_name_of_its_own_is_no_second_x():
    text = "Time,Signal,Temperature,Resistance\n" + side_by_side(X1, Y1, X2[:12], Y2[:12])
    assert points(text, 4)[0] == X1.tolist()
    assert points(text, 4, layout="pairs")[0] == X2[:12].tolist()


@pytest.mark.parametrize(
    "code", ["-99.99", "-999", "-9999.0", "-999.25", "9999", "1e20", "9.9e37", "9.96921e+36"]
)
def test_a_code_far_from_the_other_values_is_dropped_and_counted(code):
    text = lines((row, code if row in (0, 7) else 20 + value) for row, value in enumerate(Y1))
    chosen = select(table_of(text))
    assert_array_equal(chosen.x["x"], np.delete(STEPS, [0, 7]))
    assert chosen.dropped == 2 and "in 2 rows, which was taken as missing" in chosen.notes[1]
    assert table_of(text, missing="none").y[0] == float(code)


@pytest.mark.parametrize(
    "values",
    [
        range(-990, -1010, -1),
        range(-990, -1000, -1),
        [12, 60, 92, 99, 99.9, 99.9],
        10.0 ** np.arange(20, 40, 3),
    ],
)
def test_a_value_that_only_looks_like_a_code_stays(values):
    assert table_of(lines(enumerate(values))).y.tolist() == list(values)


@pytest.mark.parametrize(
    ("remark", "code", "kept"),
    [
        ("# -1 denotes missing data", -1, 3),
        ("# bad_flag = -9.990e-29", -9.99e-29, 3),
        ("_FillValue: 99.9", 99.9, 3),
        ("# missing values: 0", 0, 4),
        ("# 3 rows are missing", 3, 4),
    ],
)
def test_a_remark_may_declare_a_code(remark, code, kept):
    assert len(points(f"{remark}\nt,v\n0,5\n1,{code}\n2,170\n3,4\n")[1]) == kept


def test_any_whole_number_is_a_code_if_it_recurs_far_below_the_others():
    values = np.where(np.arange(40) % 9, NOISE[:, 0], -200)
    assert points(lines(enumerate(values)))[1] == values[values != -200].tolist()
    square_wave = [-5, -5, -5, 5, 5, 5] * 5
    assert points(lines(enumerate(square_wave)))[1] == square_wave


def test_codes_can_be_given():
    text = "1,5\n2,-200\n3,0\n4,4\n"
    assert [points(text, missing=given)[1] for given in (-200, "-200,0", [0])] == [
        [5, 0, 4],
        [5, 4],
        [5, -200, 4],
    ]
    with pytest.raises(InputError, match="--missing takes numbers"):
        table_of(text, missing="some")


def by_rows(top, label="A{}"):
    return top + "\n" + lines([label.format(row + 1), *NOISE[row, :12]] for row in range(20))


@pytest.mark.parametrize("corner", ["Time [min]", "Well", ""])
@pytest.mark.parametrize(
    ("form", "unit"),
    [("{}", 1), ("{}s", 1), ("00:{:02}:00", np.timedelta64(1, "m")), ("0 h {} min", np.timedelta64(1, "m"))],
)
def test_a_curve_in_each_row(corner, form, unit):
    chosen = select(table_of(by_rows(",".join([corner, *map(form.format, 5 * STEPS)]))), y="A3")
    assert_array_equal(chosen.x["x"] / unit, 5 * STEPS)
    assert_array_equal(chosen.y, NOISE[2, :12])


def test_rows_may_begin_late_or_be_empty():
    full = lines([f"Land {name}", "births", *NOISE[row, :5]] for row, name in enumerate("ABCDEFGH"))
    rows = f"{full}Land Y,births,,,,,\n{full.lower()}Land Z,births,,,,4,5\n"
    text = f"Land,Series,1960,1961,1962,1963,1964\n{rows}"
    assert points(text, "Land A") == (list(range(1960, 1965)), NOISE[0, :5].tolist())
    assert points(text, "Land Z") == ([1963, 1964], [4, 5])


@pytest.mark.parametrize("last", ["", "Label: OD"])
def test_settings_above_rows_on_a_sheet_are_no_header(last):
    settings = [["Wavelength", "", "", 600, "nm"], ["Bandwidth", "", "", 9, "nm"], [""], [last]]
    rows = [["Cycle Nr.", *(STEPS + 1)], ["Time [s]", *(600.5 * STEPS)], ["A1", *Y1], ["A2", *Y2[:12]]]
    text = lines(([*row, *[""] * 13][:13] for row in settings + rows), "\t")
    assert points(text, "A2") == ((600.5 * STEPS).tolist(), Y2[:12].tolist())


def test_a_map_with_a_spectrum_at_each_place_needs_a_choice():
    text = lines([["", "", *(400 + STEPS)], *([row // 3, row % 3, *NOISE[row, :12]] for row in range(9))])
    with pytest.raises(InputError, match="--layout rows or --layout columns"):
        table_of(text)
    assert points(text, layout="rows") == ((400 + STEPS).tolist(), NOISE[0, :12].tolist())


def test_the_end_of_one_table_is_no_axis_of_the_next():
    table = "name,a,b,c,d\n" + lines([f"s{row}", *np.sort(NOISE[row, :4])] for row in range(9))
    assert table_of(f"{table}\n{table}", table=2).names == ["name", "a", "b", "c", "d"]


def test_bare_rows_under_a_line_of_wavelengths_are_curves():
    assert points(lines([400 + STEPS, *NOISE[:9, :12]])) == ((400 + STEPS).tolist(), NOISE[0, :12].tolist())


def test_a_matrix_with_a_number_in_its_corner_keeps_both_axes():
    table = table_of(lines([[0, *(400 + STEPS)], *([row / 2 + 1, *NOISE[row, :12]] for row in range(9))]))
    assert (table.x[0], table["402"].tolist()) == (1, NOISE[:9, 2].tolist())


def wrapped(values, width, form="{:8}"):
    return "".join(
        form.format(value) + "\n" * (index % width == width - 1) for index, value in enumerate(values)
    )


@pytest.mark.parametrize("above", ["  10.000   0.020  14.040 quartz\n", "10, 14.04, 0.02\n"])
def test_wrapped_values_take_their_x_from_a_start_a_step_and_an_end(above):
    chosen = select(table_of(above + wrapped(PEAK, 10)))
    assert_allclose(chosen.x["x"], np.linspace(10, 14.04, 203))
    assert_array_equal(chosen.y, PEAK)
    assert not any("Ignored" in note for note in chosen.notes)


SCATTER = side_by_side(X1, Y1, X2[:12], Y2[:12])
ROWS_OF_EIGHT = lines(([400 + 8 * row, *PEAK[8 * row : 8 * row + 8]] for row in range(25)), " ")
RECORDS = "".join(f"{row}\n" + lines([own[:7], own[7:12]], " ") for row, own in enumerate(NOISE))
PEAKED = [10, 12, 11, 90, 999, 85, 9, 12]
CYCLES = "Cycle,Heat,Mass\n" + side_by_side(STEPS + 1, STEPS**2, Y1)


@pytest.mark.parametrize(
    ("text", "y", "option", "value", "expected"),
    [
        (SCATTER, 4, "layout", "pairs", (X2[:12], Y2[:12])),
        (SCATTER, 4, "layout", "columns", (X1, Y2[:12])),
        (wrapped(PEAK, 8), None, "layout", "wrapped", (range(203), PEAK)),
        (wrapped(PEAK, 2), None, "layout", "wrapped", (range(203), PEAK)),
        (wrapped(PEAK[:200], 8), None, "layout", "columns", (PEAK[:200:8], PEAK[1:200:8])),
        (wrapped(np.c_[np.arange(203), PEAK].ravel(), 8), None, "layout", "wrapped", (range(203), PEAK)),
        (ROWS_OF_EIGHT, None, "layout", "wrapped", (range(400, 600), PEAK[:200])),
        (RECORDS, 13, "layout", "wrapped", (range(40), NOISE[:, 11])),
        (by_rows(""), "A2", "layout", "rows", (STEPS, NOISE[1, :12])),
        (
            by_rows(",".join(["", *(f"X{400 + i}" for i in STEPS)])),
            "A2",
            "layout",
            "rows",
            (400 + STEPS, NOISE[1, :12]),
        ),
        (lines(enumerate(PEAKED)), None, "missing", "none", (range(8), PEAKED)),
        (lines(enumerate(PEAKED)), None, "missing", 999, ([0, 1, 2, 3, 5, 6, 7], np.delete(PEAKED, 4))),
    ],
    ids=range(12),
)
def test_doubt_stops_and_names_an_option_that_settles_it(text, y, option, value, expected):
    with pytest.raises(InputError, match=f"may .*, or may .*--{option} {value}"):
        points(text, y)
    assert points(text, y, **{option: value}) == tuple(map(list, expected))


@pytest.mark.parametrize("header", ["", "nominal,first,second\n"])
@pytest.mark.parametrize("scatter", [0.01, 0.3, 0.5, 1])
def test_columns_that_nearly_agree_are_not_wrapped(header, scatter):
    x = np.arange(1.5, 41)
    assert points(header + lines(np.c_[x, x[:, None] + scatter * NOISE[:, :2]]))[0] == x.tolist()


@pytest.mark.parametrize("offset", [0, 0.02, 0.5])
def test_a_y_that_follows_x_closely_is_not_wrapped(offset):
    x = np.arange(1.5, 41)
    assert points(lines(np.c_[x, x + offset + 0.01 * NOISE[:, 0]]))[0] == x.tolist()


def scan(start, count=20):
    return lines(((start + row, NOISE[row % 40, 0]) for row in range(count)), " ")


@pytest.mark.parametrize(
    "text",
    [
        f"# Scan 1\n{scan(0)}# Scan 2\n{scan(30)}",
        f"theta counts\n{scan(0)}chi counts\n{scan(30)}",
        f"# theta counts\n{scan(0)}\n# chi counts\n{scan(30)}",
        f"{scan(0)}\n{scan(3.5)}",
        f"{scan(0)}*END\n*HEADER\n*START\n{scan(300)}",
        f"t v\n{scan(0, 200)}\nt v\n{scan(30)}",
        scan(0, 60) + scan(0, 60),
    ],
    ids=range(7),
)
def test_joined_scans_are_separate_tables(text):
    with pytest.raises(InputError, match=r"2 tables.*--table N"):
        table_of(text)
    first, second = (table_of(text, table=number) for number in (1, 2))
    assert all((np.diff(table.x) == 1).all() for table in (first, second))
    assert len(first) + len(second) == sum(line[:1].isdigit() for line in text.splitlines())


@pytest.mark.parametrize("between", ["t v\n", "# paused here\n", "\n", "NA NA\n" * 300])
def test_a_scan_that_carries_on_is_one_table(between):
    assert points(f"t v\n{scan(0)}{between}{scan(20)}")[0] == list(range(40))


def test_replicates_and_labelled_scans_stay_in_one_table():
    assert len(points(scan(0, 10) * 3)[0]) == 30
    table = table_of("pass,angle,counts\n" + lines((row // 60, row % 60, row) for row in range(180)))
    with pytest.raises(InputError, match="--where 1=VALUE"):
        select(table)
    assert select(table, where=["pass=1"]).y.tolist() == list(range(60, 120))
    assert "x runs 3 times" in select(table, x=2, y=3).notes[-1]


@pytest.mark.parametrize(
    ("header", "form", "labels"),
    [
        (" Run time Bath temp Pressure\n", "{:9}{:10}{:9}", ["Run time", "Bath temp", "Pressure"]),
        ("Run time Bath temp Gas flow\n", "{:<9}{:<10}{}", ["Run time", "Bath temp", "Gas flow"]),
        ("  Run time   Bath temp Gas flow\n", "{:8}{:12}{:9}", ["Run time", "Bath temp", "Gas flow"]),
        ("   Time   Temp  Ratio\n    (s)    (K)\n", "{:7}{:7}{:7}", ["Time (s)", "Temp (K)", "Ratio"]),
        ("t\tT\tp\ns\tK\tkPa\nfrom start\tprobe\tgauge\n", "{}\t{}\t{}", ["t (s)", "T (K)", "p (kPa)"]),
        ("t,T,p\ns,K,kPa\nfrom start,,\n", "{},{},{}", ["t (s)", "T (K)", "p (kPa)"]),
        ("\tPt\tT\tE\n\t#\ts\tV vs. Ref.\n", "\t{}\t{}\t{}", ["Pt (#)", "T (s)", "E (V vs. Ref.)"]),
        ("Instrument,,X200\nGain,,dB\n\nt,a,b\n", "{},{},{}", ["t", "a", "b"]),
        ("volts,amps\n", "{},{},{}", ["volts", "amps", ""]),
        ("# time signal\n", "{} {} {}", ["time", "signal", ""]),
        ("First attempt\n", "{} {} {}", ["", "", ""]),
        ("Time,a,b\n>>> Begin <<<\n", "{},{},{}", ["Time", "a", "b"]),
    ],
)
def test_names_and_units_survive(header, form, labels):
    assert table_of(header + "\n".join(map(form.format, STEPS / 2, Y1, Y2))).labels == labels


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ('"conc" "rate"', '"{1}" {2} {3}'),
        ('"conc" "rate" "state"', '"{1}" {2} {3} "on"'),
        ("conc rate", "{0} {2} {3}"),
        ("conc\trate", "{1}\t{2}\t{3}"),
        ("conc rate", "car{0} {2} {3}"),
        ("rownames,conc,rate", "{1},{2},{3}"),
        ("Cycle Nr.,conc,rate", "{0},{2},{3}"),
        ("Unnamed: 0,index,conc,rate", "{0},{1},{2},{3}"),
        ("gain,conc,rate", "5,{2},{3}"),
    ],
)
def test_a_row_name_or_a_counter_is_not_x(header, form):
    rows = map(form.format, STEPS + 1, [3, 4, 9, *range(11, 20)], Y1, Y2)
    chosen = select(table_of("\n".join([header, *rows])))
    assert (chosen.x_label, chosen.x["x"].tolist(), chosen.y_label) == ("conc", Y1.tolist(), "rate")


def test_a_cycle_is_x_beside_no_other_variable():
    assert (
        select(table_of("Cycle,Capacity,Efficiency\n" + side_by_side(STEPS + 1, Y1, Y1))).x_label == "Cycle"
    )
    with pytest.raises(InputError, match="--x 1 or --x 2"):
        select(table_of(CYCLES))


@pytest.mark.parametrize(
    ("form", "y"),
    [
        ("{:9.4f}{:9.5f}", -8.0 - STEPS),
        ("{:8.3f}{:9.3f}", 9995.0 + STEPS),
        ("{:6.1f}{:6}", 99995 + STEPS),
        ("{:11.4E}{:11.4E}", -1.0 - STEPS),
    ],
)
def test_numbers_that_touch_are_parted(form, y):
    assert points("\n".join(map(form.format, STEPS / 2, y))) == ((STEPS / 2).tolist(), y.tolist())


def test_a_range_is_not_two_numbers():
    assert table_of("0.5-1.0 12\n1.0-1.5 14\n1.5-2.0 11\n")[2].tolist() == [12, 14, 11]


def test_a_blank_in_aligned_columns_keeps_its_place():
    table = table_of("  1.0   2.5  30\n  2.0        40\n  3.0  12.5\n  4.0******  50\n  5.0   1.5  60\n")
    assert_array_equal(np.asarray(table).T[1:], [[2.5, np.nan, 12.5, np.nan, 1.5], [30, 40, np.nan, 50, 60]])


@pytest.mark.parametrize(
    "late", ["1.02:00:00", "1 day, 2:00:00", "1 days 02:00:00", "1:02:00:00", "26:00:00"]
)
def test_a_duration_past_a_day(late):
    assert (table_of(f"22:00:00;1\n23:00:00;2\n{late};3\n").x / np.timedelta64(1, "h")).tolist() == [
        22,
        23,
        26,
    ]


@pytest.mark.parametrize(
    "cell",
    [
        "Apr-2019",
        "Apr-19",
        "2019-Apr",
        "04/2019",
        "2019M04",
        "2019Q2",
        "01Apr2019",
        "Mon Apr  1 00:00:00 2019",
    ],
)
def test_months(cell):
    assert_array_equal(table_of(f"when,v\n{cell},1.5\n{cell},2.5\n").x, np.datetime64("2019-04-01"))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["Jan-19", "Jan-20", "Jan-21"], "a day or in a year"),
        (["3. März 2024", "4. März 2024"], "no known form|text"),
    ],
)
def test_a_date_that_is_not_understood_is_not_passed_over(cells, message):
    with pytest.raises(InputError, match=message):
        points("when,a,b\n" + lines(zip(cells, Y1, Y2, strict=False)))


def test_rows_that_are_not_understood_are_counted():
    chosen = select(table_of(lines((f"{row}:00:00" if row < 8 else f"1+{row}h", row) for row in STEPS)))
    assert (len(chosen.y), chosen.dropped) == (8, 4) and "'1+8h'" in chosen.notes[-1]


@pytest.mark.parametrize("settings", [{}, {"date_1904": True}])
def test_a_workbook_is_read_as_it_is_seen(settings):
    stream, hours = io.BytesIO(), np.arange(0, 24 * 40, 18)
    with xlsxwriter.Workbook(stream, settings) as book:
        hidden, seen = book.add_worksheet("Lookup"), book.add_worksheet("Run")
        hidden.write_column(0, 0, range(500))
        seen.write_column(0, 0, hours / 24, book.add_format({"num_format": "h:mm:ss"}))
        seen.write_column(0, 1, hours * 2)
        seen.activate()
        hidden.hide()
    for sheet in (None, 1):
        assert_array_equal(read(io.BytesIO(stream.getvalue()), sheet=sheet).x / np.timedelta64(1, "h"), hours)
    assert len(read(io.BytesIO(stream.getvalue()), sheet="Lookup")) == 500


def test_awkward_files_give_the_right_line(shared, capsys):
    for case in json.loads((shared / "files/cases.json").read_text()):
        status = run(
            ["fit", str(shared / "files" / case["file"]), "--model", "line", "--json", *case["args"]]
        )
        out, err = capsys.readouterr()
        if case["file"] == "scans_two_motors.spec":
            assert status == 2 and "--table" in err
            continue
        fit = json.loads(out)
        found = {name: own["value"] for name, own in fit["parameters"].items()} | {"rss": fit["rss"]}
        assert fit["n_train"] == case["points"], case["file"]
        expected = {name: case[name] for name in ("slope", "intercept", "rss") if case.get(name)}
        assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-6), case["file"]
