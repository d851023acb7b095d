"""Touchstone 1 and 2: the parameters of a network against frequency, each as a pair of numbers."""

import math
import re
from functools import partial

import numpy as np

from gradfit.io.candidates import Candidate
from gradfit.io.formats.common import damaged, numbers
from gradfit.io.frame import Column
from gradfit.io.table import Table

KIND = "Touchstone"
UNITS = {"HZ": "Hz", "KHZ": "kHz", "MHZ": "MHz", "GHZ": "GHz"}
PARTS = {
    "MA": [("mag", ""), ("ang", "°")],
    "DB": [("dB", "dB"), ("ang", "°")],
    "RI": [("Re", ""), ("Im", "")],
}
NOISE = [("NFmin", "dB"), ("magGopt", ""), ("angGopt", "°"), ("Rn", "")]
# The first line that is no comment. "# Hz dB" may as well be the header of two plain columns.
SIGNATURE = re.compile(
    r"\A(?:\s*+![^\n]*+)*+\s*+(?:\[Version\]\s+2|#(?:[ \t]*(?:[kmg]?hz|[syzhg]|ma|db|ri|r\s+[\d.]+)\b){3,4})",
    re.IGNORECASE,
)

Record = tuple[int, list[float]]  # its first line, and its numbers


def tables(lines: list[str]) -> list[Candidate]:
    settings: dict[str, str] = {}
    rows: dict[str, list[Record]] = {"network data": [], "noise data": []}
    section = "network data"
    for number, line in enumerate(lines, start=1):
        line = line.partition("!")[0].strip()
        if line.startswith("#"):
            settings.setdefault("#", line[1:].upper())
        elif line.startswith("["):
            section, _, value = line[1:].casefold().partition("]")
            settings[section] = value.strip()
        elif line and section in rows:
            rows[section].append((number, numbers(KIND, line.replace(",", " ").split(), f"line {number}")))
    network, noise = _records(rows["network data"], settings), rows["noise data"]
    # In version 1, nothing but their length marks the records of noise after those of two ports.
    while network and len(network[0][1]) == 9 and len(network[-1][1]) == 1 + len(NOISE):
        noise.insert(0, network.pop())
    if not network:
        raise damaged(KIND, "it holds no network data")
    found = [Candidate("network data", partial(_table, network, _headings(network[0], settings), settings))]
    return found + [Candidate("noise data", partial(_table, noise, NOISE, settings), False)] * bool(noise)


def _records(rows: list[Record], settings: dict[str, str]) -> list[Record]:
    """A frequency and its pairs make an odd count, so only the first line of a record has one."""
    records: list[Record] = []
    for line, values in rows:
        # Version 2 may break a record anywhere, but states its length.
        if records and "number of ports" in settings:
            goes_on = len(records[-1][1]) < 1 + 2 * _entry_count(settings)
        else:
            goes_on = bool(records) and len(values) % 2 == 0
        if goes_on:
            records[-1][1].extend(values)
        else:
            records.append((line, values))
    return records


def _entry_count(settings: dict[str, str]) -> float:
    [ports] = numbers(KIND, [settings["number of ports"]], "[Number of Ports]")
    return ports * ports if settings.get("matrix format", "full") == "full" else ports * (ports + 1) / 2


def _headings(first: Record, settings: dict[str, str]) -> list[tuple[str, str]]:
    """Names such as ReS21, with units."""
    words, shape = settings.get("#", "").split(), settings.get("matrix format", "full")
    letter = next((word for word in words if word in set("SYZHG")), "S")
    parts = next((PARTS[word] for word in words if word in PARTS), PARTS["MA"])
    ports = range(1, 1 + math.isqrt(len(first[1]) // 2 * (1 if shape == "full" else 2)))
    entries = [(i, j) for i in ports for j in ports if {"lower": j <= i, "upper": j >= i}.get(shape, True)]
    if len(entries) == 4 and settings.get("two-port data order") != "12_21":
        entries = [(j, i) for i, j in entries]
    gap = "_" * (len(ports) > 9)
    return [(f"{part}{letter}{i}{gap}{j}", unit) for i, j in entries for part, unit in parts]


def _table(records: list[Record], headings: list[tuple[str, str]], settings: dict[str, str]) -> Table:
    for line, values in records:
        if len(values) != 1 + len(headings) or not headings:
            raise damaged(KIND, f"the record on line {line} has {len(values)} numbers, which fit no matrix")
    unit = next((UNITS[word] for word in settings.get("#", "").split() if word in UNITS), "GHz")
    frequency, *others = np.array([values for _, values in records]).T
    columns = [Column(frequency, "freq", unit, "frequency")]
    columns += [Column(values, *heading) for values, heading in zip(others, headings, strict=True)]
    return Table(columns, [line for line, _ in records], [f"The file is {KIND}; its values are as written."])
