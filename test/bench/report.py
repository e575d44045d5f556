"""Figures as a table and a chart, and their place in the manual."""

import dataclasses
import html
import json
import math
import re
import statistics

from harness import ROOT

from .frame import ROWS, Figure
from .meter import hardware

DOCS = ROOT / "docs"
# The page begins with these rows.
MAIN = ("first-key", "first-key-slow", "sandbox", "task-latency", "proxy-cpu", "many-keys")


def number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def spread(samples, unit):
    middle = f"{number(statistics.median(samples))} {unit}".strip()
    return middle if min(samples) == max(samples) else f"{middle} ({number(min(samples))} to {number(max(samples))})"


def cells(name, figure):
    unit = "×" if figure.peer and not figure.difference else f" {figure.unit}".rstrip()
    bound = figure.at_least if figure.at_most is None else figure.at_most
    target = "" if bound is None else f"{'≥' if figure.at_most is None else '≤'} {number(bound)}{unit}"
    ratio = f"{'+' * (figure.difference and figure.result > 0)}{number(figure.result)}{unit}"
    return [
        f"`{name}`",
        figure.what,
        spread(figure.berth, figure.unit),
        f"{figure.peer_name}: {spread(figure.peer, figure.unit)}" if figure.peer else "",
        f"level ({ratio})" if figure.level else ratio if figure.peer else "",
        target + {True: ", met", False: ", **missed**", None: ""}[figure.met],
    ]


def table(results):
    lines = [["row", "what", "Berth", "beside", "ratio", "target"], ["---"] * 6]
    for name, figures in results.items():
        for previous, figure in zip([None, *figures], figures, strict=False):
            # One figure with a second peer or target.
            repeated = previous and (previous.what, previous.berth) == (figure.what, figure.berth)
            lines.append(["", "", "", *cells(name, figure)[3:]] if repeated else cells(name, figure))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def chart(results):
    """Berth over its peer on a logarithmic axis, with each target as a tick."""
    figures = [figure for row in results.values() for figure in row if figure.peer and not figure.difference]
    height = 22 * len(figures) + 64

    def x(ratio):
        return 850 + 110 * math.log10(min(max(ratio, 0.002), 50))

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1100 {height}" font-family="sans-serif" font-size="12">',
        f'<rect width="1100" height="{height}" fill="#fff"/>',
        '<text x="10" y="18">Berth ÷ peer. Green meets its target (black tick), red misses it, grey has none.</text>',
    ]
    for ratio in (0.01, 0.1, 1, 10):
        parts.append(f'<path d="M{x(ratio):.0f} 30V{height - 26}" stroke="#ccc"/>')
        parts.append(f'<text x="{x(ratio):.0f}" y="{height - 10}" text-anchor="middle">{ratio}×</text>')
    for index, figure in enumerate(figures):
        top = 34 + 22 * index
        left, right = sorted((x(1), x(figure.result)))
        colour = {True: "#2e8b57", False: "#c0392b", None: "#888"}[figure.met]
        label = html.escape(f"{figure.what} / {figure.peer_name}")
        parts.append(f'<text x="10" y="{top + 12}">{label}</text>')
        parts.append(f'<rect x="{left:.0f}" y="{top}" width="{right - left + 1:.0f}" height="15" fill="{colour}"/>')
        parts.append(f'<text x="1090" y="{top + 12}" text-anchor="end">{number(figure.result)}×</text>')
        if bound := figure.at_most or figure.at_least:
            parts.append(f'<path d="M{x(bound):.0f} {top - 2}v19" stroke="#000" stroke-width="2"/>')
    return "\n".join([*parts, "</svg>\n"])


def commits(results):
    rows = {}
    for name, figures in results.items():
        rows.setdefault(figures[0].commit, []).append(f"`{name}`")
    lines = [f"| {commit} | {', '.join(names)} |" for commit, names in rows.items()]
    return "\n".join(["| measured at commit | rows |", "| --- | --- |", *lines])


def publish(results, kubernetes):
    """The samples are kept beside the page, so that one row can be measured again by itself."""
    store = DOCS / "performance.json"
    kept = json.loads(store.read_text()) if store.exists() else {}
    known = {name: [Figure(**figure) for figure in figures] for name, figures in kept.items()} | results
    everything = {name: known[name] for name in ROWS if name in known}
    lines = [
        f"{json.dumps(name)}: [\n  " + ",\n  ".join(json.dumps(dataclasses.asdict(figure)) for figure in figures) + "]"
        for name, figures in everything.items()
    ]
    store.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    (DOCS / "performance.svg").write_text(chart(everything))
    page = DOCS / "performance.md"
    main = {name: everything[name] for name in MAIN if name in everything}
    further = {name: figures for name, figures in everything.items() if name not in MAIN}
    measured = f"Measured on {hardware()}, with Kubernetes {kubernetes}."
    section = "\n\n".join([measured, table(main), "## Further figures", table(further), commits(everything)])
    markers = r"(?s)(<!-- hack/bench begins -->\n).*(<!-- hack/bench ends -->)"
    page.write_text(re.sub(markers, lambda match: f"{match[1]}{section}\n{match[2]}", page.read_text()))
