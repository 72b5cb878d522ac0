"""Draws the recovery timeline: `python -m benchmarks.chart OURS.json UPSTREAM.json CHART.svg`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import Figures

_MILESTONES = {"replica_set_s": "ReplicaSet", "stateful_set_s": "StatefulSet", "with_disk_s": "StatefulSet with a disk"}
_ROLES = {"alone": "nodelife alone", "sidecar": "as a sidecar", "beside-upstream": "as on AKS"}
_COLOURS = ("#033d8b", "#0969da", "#54aeff", "#8c959f")
_WIDTH, _LEFT, _RIGHT, _TOP, _BAR, _TICK = 760, 150, 50, 64, 17, 60


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{text}</text>'


def _shapes(series: dict[str, Figures], bottom: float) -> Iterator[str]:
    longest = max(figures[key] for figures in series.values() for key in _MILESTONES)
    scale = (_WIDTH - _LEFT - _RIGHT) / longest
    yield _text(
        12,
        22,
        "Seconds from the death of a machine until its workload runs on another",
        'font-weight="bold" font-size="14"',
    )
    for second in range(0, int(longest), _TICK):
        x = _LEFT + second * scale
        yield f'<path d="M{x:.0f} {_TOP - 4}V{bottom}" stroke="#d0d7de"/>'
        yield _text(x, bottom + 16, str(second), 'text-anchor="middle"')
    for number, ((label, figures), colour) in enumerate(zip(series.items(), _COLOURS, strict=True)):
        yield f'<rect x="{_LEFT + number * 145}" y="35" width="11" height="11" fill="{colour}"/>'
        yield _text(_LEFT + number * 145 + 16, 45, label)
        for row, key in enumerate(_MILESTONES):
            y, length = _TOP + (row * (len(series) + 1) + number) * _BAR, figures[key] * scale
            yield f'<rect x="{_LEFT}" y="{y}" width="{length:.1f}" height="{_BAR - 3}" fill="{colour}"/>'
            yield _text(_LEFT + length + 5, y + 11, f"{figures[key]:,.0f}")
    note = (
        "* The real cloud-controller-manager, one run in a separate harness. Azure, kubelets and disks are simulated."
    )
    yield _text(12, bottom + 38, note, 'fill="#57606a" font-size="11"')
    for row, label in enumerate(_MILESTONES.values()):
        yield _text(12, _TOP + (row * (len(series) + 1) + len(series) / 2) * _BAR + 3, label)


def main(ours_path: str, upstream_path: str, chart_path: str) -> None:
    ours, upstream = (json.loads(Path(path).read_text()) for path in (ours_path, upstream_path))
    series = {label: ours[role]["100"] for role, label in _ROLES.items()}
    series["Azure's alone *"] = upstream["recovery"]
    bottom = _TOP + (len(_MILESTONES) * (len(series) + 1) - 1) * _BAR
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {bottom + 48}" font-family="sans-serif" '
    lines = [f'{head}font-size="12">', '<rect width="100%" height="100%" fill="#fff"/>', *_shapes(series, bottom)]
    Path(chart_path).write_text("\n".join([*lines, "</svg>\n"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
