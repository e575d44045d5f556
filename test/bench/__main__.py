"""Runs the chosen rows, and prints or publishes their figures."""

import argparse
import importlib
import pkgutil
import subprocess
import sys
import traceback
from pathlib import Path

from harness import ROOT, Cluster, eventually

from .frame import ROWS
from .report import publish, table


def is_empty(cluster):
    return all(namespace["status"]["phase"] == "Active" for namespace in cluster.kube.list("namespaces"))


def current_commit():
    """With a plus sign if anything but the manual differs from it."""

    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True).stdout.strip()

    changed = git("status", "--porcelain", "--", ".", ":!docs", ":!*.md")
    return (git("rev-parse", "--short", "HEAD") or "unknown") + "+" * bool(changed)


def main():
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name != "__main__":
            importlib.import_module(f"bench.{module.name}")
    parser = argparse.ArgumentParser(prog="hack/bench")
    parser.add_argument("rows", nargs="*", metavar="ROW")
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--repeat", type=int)
    parser.add_argument("--publish", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}; see --list")
    if options.repeat is not None and options.repeat < 1:
        parser.error("--repeat must be at least 1")
    if options.list:
        for name, row in ROWS.items():
            print(f"{name:16}{row.measure.__doc__.splitlines()[0]}{' (long)' * row.long}")
        return 0

    cluster = Cluster.current()
    cluster.install_crds()
    kubernetes = cluster.kube.request("GET", "/version")["gitVersion"].lstrip("v")
    commit = current_commit()
    broken = 0
    for name in options.rows or [name for name, row in ROWS.items() if not row.long]:
        eventually(lambda: is_empty(cluster), "the last row's namespaces to go", timeout=300)
        try:
            figures = ROWS[name].measure(cluster, options.repeat or ROWS[name].repeat)
        except Exception:  # one broken row should not cost the others their run
            traceback.print_exc()
            broken += 1
            continue
        for figure in figures:
            figure.commit = commit
            figure.berth, figure.peer = ([round(value, 4) for value in side] for side in (figure.berth, figure.peer))
        print(table({name: figures}), end="\n\n", flush=True)
        if options.publish:
            publish({name: figures}, kubernetes)
    return 1 if broken else 0


sys.exit(main())
