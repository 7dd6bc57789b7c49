"""The output of molecular simulations: PLUMED COLVAR, GROMACS .xvg and Colvars .traj."""

import math
import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from diffbayes.data.clock import known_unit
from diffbayes.data.files.layout import NO_ROWS
from diffbayes.data.files.table import UNIT_IN_BRACKETS, Table, bare_name
from diffbayes.data.files.text import (
    WHITESPACE,
    Block,
    join_blocks,
    parse_rows,
    unfinished_rows,
    without_trailing_comments,
)
from diffbayes.errors import InputError

_FIELDS = re.compile(r"#!\s*FIELDS\s+(.*)")
_SETTING = re.compile(r"#!\s*SET\s+(\S+)\s+(\S+)")
_MULTIPLE_OF_PI = re.compile(r"([-+]?)([\d.]*)\*?pi(?:/([\d.]+))?", re.IGNORECASE)
_COLVARS_HEADER = re.compile(r"#\s*(step\s.*)")
_XVG_LABEL = re.compile(r'@\s*(xaxis\s+label|yaxis\s+label|s\d+\s+legend)\s+"(.*)"')
_COLVARS_BIAS = ("x0_", "k_", "W_", "E_")
_COLVARS_EXTRAS = ("v_", "vr_", "ft_", "fa_", "r_", "Ep_", "Ek_")
# How far a static bias may stray from a smooth curve in x, relative to its own spread.
_STATIC_SCATTER = 0.02


def read_simulation(blocks: list[Block], file_name: str) -> Table | None:
    """The table in one of these formats; None when the file is in none of them."""
    blocks = _with_rows(blocks)
    comments = blocks[0].comments if blocks else []
    if any(_FIELDS.match(comment) for comment in comments):
        return _read_plumed(blocks)
    if re.search(r"\.xvg\b", file_name.lower()) or any(map(_XVG_LABEL.match, comments)):
        return _read_xvg(blocks)
    if re.search("traj|colvars", file_name.lower()) and any(map(_COLVARS_HEADER.match, comments)):
        return _read_colvars(blocks)
    return None


def bias_notes(table: Table, index: int, values: np.ndarray) -> list[str]:
    """Point out columns which show that the run was biased."""
    notes = []
    for other in sorted(table.auxiliary - {index}):
        name, column = table.name(other), table.columns[other]
        if column.dtype.kind not in "fiu" or column.nunique() < 2:
            continue
        is_energy = name.endswith(".bias") or name.startswith("E_")
        if name.startswith(("x0_", "k_")) or name.endswith(("_cntr", "_kappa")):
            notes.append(
                f"Column {name!r} shows a time-dependent bias: the restraint changes during "
                "the run, so the series is no diffusion with a fixed drift."
            )
        elif is_energy and _is_function_of(values, column.to_numpy(dtype=np.float64)):
            notes.append(
                f"Column {name!r} shows a static bias on this series. Unless it is given as "
                "the bias, the fit describes the biased system."
            )
        elif is_energy:
            notes.append(
                f"Column {name!r} shows a time-dependent bias, or one on another variable. Under "
                "a time-dependent bias the series is no diffusion with a fixed drift."
            )
    return notes


def _is_function_of(values: np.ndarray, energy: np.ndarray) -> bool:
    known = np.isfinite(values) & np.isfinite(energy)
    x, first = np.unique(values[known], return_index=True)
    if len(x) < 5:
        return False
    energy = energy[known][first]
    weight = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2])
    between_neighbours = (1 - weight) * energy[:-2] + weight * energy[2:]
    scatter = np.sqrt(np.mean((energy[1:-1] - between_neighbours) ** 2))
    return bool(scatter <= _STATIC_SCATTER * energy.std())


def _with_rows(blocks: list[Block]) -> list[Block]:
    """Drop blocks of blank lines, so that the comments around them stay together."""
    kept: list[Block] = []
    comments: list[str] = []
    for block in blocks:
        comments = comments + block.comments
        if block.text and not block.text.isspace():
            kept.append(block._replace(comments=comments))
            comments = []
    return kept


def _read_plumed(blocks: list[Block]) -> Table:
    table = _read_sections(blocks, lambda block: _header(block, _FIELDS))
    names = table.headers[0]
    settings = {match[1]: match[2] for match in map(_SETTING.match, blocks[0].comments) if match}
    periods = {
        name: (_bound(settings[f"min_{name}"]), _bound(settings[f"max_{name}"]))
        for name in names
        if {f"min_{name}", f"max_{name}"} <= settings.keys()
        and settings.get(f"periodic_{name}") != "false"
    }
    actions = tuple(name.removesuffix("bias") for name in names if name.endswith(".bias"))
    return replace(
        table,
        time=names.index("time") if "time" in names else None,
        periods=periods,
        auxiliary=frozenset(i for i, name in enumerate(names) if name.startswith(actions)),
    )


def _bound(text: str) -> float:
    try:
        if match := _MULTIPLE_OF_PI.fullmatch(text):
            return float(match[1] + (match[2] or "1")) * math.pi / float(match[3] or 1)
        return float(text)
    except ValueError:
        raise InputError(
            f"Its header gives {text!r} as an end of a period. Write a number or a multiple of pi."
        ) from None


def _read_xvg(blocks: list[Block]) -> Table:
    if not blocks:
        raise InputError(NO_ROWS)
    matches = [match for match in map(_XVG_LABEL.match, blocks[0].comments) if match]
    labels = {match[1].split()[0]: match[2] for match in matches}
    width = len(_first_line(blocks[0]).split())
    keys = [str(column) for column in range(width)]
    table = _read_sections(blocks, lambda block: keys)
    axis = labels.get("xaxis", "Time")
    only_label = labels.get("yaxis", "") if width == 2 else ""
    legends = [labels.get(f"s{series}", only_label) for series in range(width - 1)]
    if width == 1:
        return replace(table, headers=[])
    unit = UNIT_IN_BRACKETS.search(axis)
    is_time = bare_name(axis) in ("time", "t", "frame", "step", "")
    return replace(
        table,
        headers=[[axis, *legends]],
        time=0 if is_time else None,
        time_unit=known_unit(unit[1]) if is_time and unit else None,
    )


def _read_colvars(blocks: list[Block]) -> Table:
    def names_above(block: Block) -> list[str] | None:
        names = _header(block, _COLVARS_HEADER)
        cells = re.findall(r"\([^)]*\)|\S+", _first_line(block))
        if names is None or len(names) != len(cells):
            return names
        return [
            f"{name}.{part + 1}" if cell.startswith("(") else name
            for name, cell in zip(names, cells, strict=True)
            for part in range(cell.count(",") + 1 if cell.startswith("(") else 1)
        ]

    def flatten_vectors(text: str) -> str:
        return text.translate(str.maketrans("(,)", "   ")) if "(" in text else text

    table = _read_sections(blocks, names_above, flatten_vectors)
    prefixes = _COLVARS_BIAS + _COLVARS_EXTRAS
    auxiliary = frozenset(i for i, name in enumerate(table.headers[0]) if name.startswith(prefixes))
    return replace(table, time=0, time_unit="step", auxiliary=auxiliary)


def _first_line(block: Block) -> str:
    return without_trailing_comments(block.text.lstrip().partition("\n")[0])


def _header(block: Block, pattern: re.Pattern[str]) -> list[str] | None:
    matches = [match for match in map(pattern.match, block.comments) if match]
    return matches[-1][1].split() if matches else None


def _read_sections(
    blocks: list[Block],
    names_above: Callable[[Block], list[str] | None],
    clean: Callable[[str], str] = str,
) -> Table:
    """Join the rows under each header by name, as a restart may print other columns."""
    sections: list[tuple[list[str], list[Block]]] = []
    for block in blocks:
        names = names_above(block)
        if names is not None and (not sections or names != sections[-1][0]):
            sections.append((names, []))
        sections[-1][1].append(block)

    frames, line_numbers, notes = [], [], []
    for names, members in sections:
        text, lines = join_blocks(members)
        text = clean(without_trailing_comments(text))
        frame = parse_rows(text, lines, WHITESPACE, len(names))
        frame.columns = pd.MultiIndex.from_arrays([names, _occurrences(names)])
        counts = {row: len(line.split()) for row, line in unfinished_rows(frame, text).items()}
        short = [row for row, count in counts.items() if count < len(names)]
        cut = [row for row in short if counts[row] > 0]
        if len(cut) > max(len(members), len(lines) // 100):
            raise InputError(
                f"Line {lines[cut[0]]} has {counts[cut[0]]} cells, where there are {len(names)} "
                "columns, and so have others. Correct the header or the rows."
            )
        notes += [f"Line {lines[row]} is cut short, and is skipped." for row in cut[:3]]
        frames.append(frame.drop(index=short) if short else frame)
        line_numbers.append(np.delete(lines, short))

    frame = pd.concat(frames, ignore_index=True, sort=False)
    lines = np.concatenate(line_numbers)
    return Table(
        [frame.iloc[:, column] for column in range(frame.shape[1])],
        [[name for name, _ in frame.columns]],
        lines,
        header_rows=tuple(np.searchsorted(lines, [b.first_line for b in blocks[1:]]).tolist()),
        restartable=True,
        notes=tuple(notes),
    )


def _occurrences(names: list[str]) -> list[int]:
    """Tells apart columns of one name."""
    return [names[:position].count(name) for position, name in enumerate(names)]
