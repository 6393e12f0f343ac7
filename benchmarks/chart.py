"""Draws the throughput chart from the results of `benchmarks.compare`."""

import argparse
import json
import statistics
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.compare import (
    AIRFLOW_BEST,
    AIRFLOW_ORDINARY,
    ORDINARY,
    OURS_BEST,
    OURS_ORDINARY,
    PGBENCH,
    STREAM,
    TEMPORAL,
)
from benchmarks.peers import airflow_api, temporal_server

_AIRFLOW = f"Airflow {airflow_api.VERSION} Execution API"
_WIDTH, _MARGIN, _BARS_LEFT, _LONGEST_BAR, _ROW = 760, 20, 260, 420, 30
# It brings its own background, so it stays legible where the page's theme is not the browser's.
_STYLE = """
text { font: 14px system-ui, sans-serif; fill: #1f2328 } .heading { font-weight: 600 }
.note { font-size: 12px; fill: #59636e } .paper { fill: #fff } .ours { fill: #0969da } .peer { fill: #818b98 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .note { fill: #9198a1 } .paper { fill: #0d1117 } .ours { fill: #4493f8 }
}
"""


class Bar(NamedTuple):
    label: str
    per_second: float
    ours: bool = False


def panels(results: Mapping[str, Any]) -> dict[str, list[Bar]]:
    rates = {name: statistics.median(rounds) for name, rounds in results["figures"].items()}
    best = [
        Bar("attemptlog", rates[OURS_BEST], ours=True),
        *(
            [Bar(f"Temporal {temporal_server.VERSION} development server", rates[TEMPORAL])]
            if TEMPORAL in rates
            else []
        ),
        Bar(_AIRFLOW, rates[AIRFLOW_BEST]),
    ]
    return {
        f"Worker requests a second, on {ORDINARY} connections": [
            Bar("attemptlog", rates[OURS_ORDINARY], ours=True),
            Bar(_AIRFLOW, rates[AIRFLOW_ORDINARY]),
        ],
        "Worker requests a second, each at its best": best,
        "Writes a second, with no API": [
            Bar("attemptlog, decided and projected", rates[STREAM], ours=True),
            Bar("pgbench, a bare row update", rates[PGBENCH]),
        ],
    }


def draw(results: Mapping[str, Any]) -> str:
    shapes: list[str] = []
    top = _MARGIN
    for heading, bars in panels(results).items():
        shapes += _panel(heading, bars, top)
        top += _ROW * (len(bars) + 1) + _MARGIN
    note = f"One {results['machine']['cores']}-core machine, load generator included. Each panel has its own scale."
    shapes.append(f'<text class="note" x="{_MARGIN}" y="{top + 4}">{escape(note)}</text>')
    size = f'width="{_WIDTH}" height="{top + _MARGIN}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {_WIDTH} {top + _MARGIN}" role="img">',
            "<title>Throughput of attemptlog and its peers</title>",
            f"<style>{_STYLE}</style>",
            f'<rect class="paper" {size} rx="6"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _panel(heading: str, bars: Sequence[Bar], top: int) -> Iterator[str]:
    yield f'<text class="heading" x="{_MARGIN}" y="{top + 15}">{escape(heading)}</text>'
    most = max(bar.per_second for bar in bars)
    for row, bar in enumerate(bars, 1):
        y, length = top + row * _ROW, round(_LONGEST_BAR * bar.per_second / most, 1)
        yield f'<text x="{_MARGIN}" y="{y + 15}">{escape(bar.label)}</text>'
        yield f'<rect class="{"ours" if bar.ours else "peer"}" x="{_BARS_LEFT}" y="{y}" width="{length}" height="20"/>'
        yield f'<text x="{_BARS_LEFT + length + 8:.1f}" y="{y + 15}">{bar.per_second:,.0f}</text>'


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path, help="the SVG file to write")
    options = parser.parse_args(arguments)
    try:
        chart = draw(json.loads(options.results.read_text()))
    except KeyError as error:
        parser.error(f"{options.results} lacks {error}; it must come from a full run of benchmarks.compare")
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {options.results}: {error}")
    options.chart.parent.mkdir(parents=True, exist_ok=True)
    options.chart.write_text(chart)


if __name__ == "__main__":
    main()
