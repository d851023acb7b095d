"""Cells to dates and to times of day."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np

from gradfit.errors import InputError
from gradfit.io.options import either

MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]{{0,6}}\.?"
_CLOCK = r"(?P<h>\d{1,6}):(?P<m>\d\d)(?::(?P<s>\d\d))?(?:[.,](?P<fraction>\d+))?(?: ?(?P<half>[ap])\.?m\.?)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-\d\d|\d\d?[-/]\d\d?[-/](?:\d\d){1,2}|\d\d?\.\d\d?\.(?:\d\d){1,2}"
    rf"|\d\d?[-/. ]?{_MONTH}[-/ ]?(?:\d\d){{1,2}}|{_MONTH}[- ]\d\d?[-, ] ?\d{{4}}|{_MONTH}[-/ ]?\d{{4}}"
    rf"|{_MONTH} +\d\d?(?= [\d:]{{8}} \d{{4}}$)"
    rf"|{_MONTH}-\d\d|\d{{4}}[-/ ]{_MONTH}(?:[-/ ]\d\d?)?|\d\d?/\d{{4}}|\d{{4}}(?:[/m]\d\d|[- ]?q\d)"
)
_ZONE = r"z|utc|gmt|(?P<sign>[+-])(?P<zone_h>\d\d):?(?P<zone_m>\d\d)?"
# Days come first in 1.02:00:00, "1 day, 2:00:00" and 1:02:00:00.
_DAYS = r"(?P<days>\d{1,5})(?:[.:](?=\d\d?:\d\d:\d\d)| ?d(?:ays?)?,? )"
CLOCK = re.compile(rf"(?P<minus>-)?(?:{_DAYS})?{_CLOCK}", re.IGNORECASE)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? "
DATE = re.compile(
    rf"(?:{_WEEKDAY})?(?P<day>{_DAY})(?:(?:t|,? +){_CLOCK} ?(?:{_ZONE}|(?P<year>\d{{4}}))?)?", re.IGNORECASE
)
ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,6})?)?)?", re.ASCII)
PIVOT_YEAR = 69  # From here, a year of two digits is in the 1900s, as POSIX has it.
ONE_DAY = np.timedelta64(1, "D")


def to_times(cells: list[str], header: str, dayfirst: bool | None) -> tuple[np.ndarray, str]:
    """A column as datetime64 or timedelta64, and a remark on how it was read if that could surprise."""
    if all(map(ISO.fullmatch, cells)):
        with suppress(ValueError):
            return np.array(cells, dtype="datetime64[us]"), ""
    dates = [DATE.fullmatch(cell) for cell in cells]
    clocks = [CLOCK.fullmatch(cell) for cell in cells]
    if dates.count(None) > clocks.count(None):
        return _to_durations(clocks, header)
    _refuse_days_without_year([date["day"] for date in dates if date])
    if dayfirst is None:
        dayfirst = _day_comes_first([date["day"] for date in dates if date])
    values = np.array([date and _moment(date, dayfirst) for date in dates], dtype="datetime64[us]")
    return values, "is converted to UTC" if any(date and date["sign"] for date in dates) else ""


def _refuse_days_without_year(days: list[str]) -> None:
    """Jan-19 is a month of 2019, unless the number changes within a month."""
    short = [day.casefold().split("-") for day in days if re.fullmatch(r"\D+-\d\d", day)]
    changes = any(one[0] == other[0] and one != other for one, other in pairwise(short))
    if changes and all(0 < int(number) <= 31 for _, number in short):
        raise InputError(f"{days[0]} may end in a day or in a year. Save the dates with the year in full.")


def _day_comes_first(days: list[str]) -> bool:
    matches = (re.fullmatch(r"(\d\d?)([-/.])(\d\d?)\2\d+", day) for day in dict.fromkeys(days))
    pairs = [(int(match[1]), int(match[3]), match) for match in matches if match]
    doubtful = [match for first, second, match in pairs if first != second]
    day_first = any(first > 12 for first, _, _ in pairs)
    if day_first != any(second > 12 for _, second, _ in pairs):
        return day_first
    # Nobody writes the month first with dots.
    if doubtful and doubtful[0][2] != ".":
        example = doubtful[0][0]
        raise InputError(
            either(example, ("have the day first", "--dayfirst"), ("have the month first", "--monthfirst"))
        )
    return True


def _moment(date: re.Match[str], dayfirst: bool) -> datetime | None:
    parts = re.findall(r"\d+|[^\W\d]+", date["day"].casefold())
    if date["year"] and len(parts) == 2:  # as in "Nov 14 22:13:20 2023"
        parts.append(date["year"])
    if parts[1] in ("m", "q"):  # 2019M03 or 2019Q2
        year, month, day = parts[0], parts[2] if parts[1] == "m" else str(3 * int(parts[2]) - 2), "1"
    elif len(parts[0]) == 4 and parts[0].isdigit():
        year, month, day = [*parts, "1"][:3]
    elif len(parts) == 2:
        day, month, year = "1", *parts
    elif parts[0].isalpha() or (parts[1].isdigit() and not dayfirst):
        month, day, year = parts
    else:
        day, month, year = parts
    century = 0 if len(year) == 4 else 1900 if int(year) >= PIVOT_YEAR else 2000
    try:
        month_number = int(month) if month.isdigit() else MONTHS.index(month[:3]) + 1
        moment = datetime(century + int(year), month_number, int(day))
        if date["h"]:
            moment += _duration(date)
        if date["sign"]:
            offset = timedelta(hours=int(date["zone_h"]), minutes=int(date["zone_m"] or 0))
            moment -= offset if date["sign"] == "+" else -offset
    except (ValueError, OverflowError):
        return None
    return moment


def _duration(clock: re.Match[str], minutes_first: bool = False) -> timedelta:
    first, second, fraction = int(clock["h"]), int(clock["m"]), float(f"0.{clock['fraction'] or 0}")
    if minutes_first and not clock["s"]:
        return timedelta(minutes=first, seconds=second + fraction)
    if clock["half"]:
        first = first % 12 + (12 if clock["half"] in "pP" else 0)
    return timedelta(hours=first, minutes=second, seconds=int(clock["s"] or 0) + fraction)


def _to_durations(clocks: list[re.Match[str] | None], header: str) -> tuple[np.ndarray, str]:
    short = [clock for clock in clocks if clock and not clock["s"]]
    minutes_first = bool(re.search(r"(?<!:)\b(mm?|min):s", header, re.IGNORECASE)) or (
        bool(short) and (any(c["fraction"] for c in short) or any(c and c["s"] for c in clocks))
    )
    durations = [
        c and (_duration(c, minutes_first) + timedelta(int(c["days"] or 0))) * (-1 if c["minus"] else 1)
        for c in clocks
    ]
    values = np.array(durations, dtype="timedelta64[us]")
    remarks = [f"is read as {'minutes:seconds' if minutes_first else 'hours:minutes'}"] if short else []
    if _run_past_midnight(values):
        remarks.append("runs past midnight")
    return values, " and ".join(remarks)


def _run_past_midnight(values: np.ndarray) -> bool:
    """Add a day at each midnight, in place, if that puts times of day in order."""
    known = ~np.isnat(values)
    steps = np.diff(values[known])
    if not steps.size or values[known].max() >= ONE_DAY:
        return False
    for direction in (1, -1):
        back = direction * steps < np.timedelta64(0, "s")
        if back.any() and back.mean() <= 0.5 and (2 * abs(steps[back]) >= ONE_DAY).all():
            days = direction * np.concatenate([[0], np.cumsum(back)])
            values[known] += (days - days.min()) * ONE_DAY
            return True
    return False
