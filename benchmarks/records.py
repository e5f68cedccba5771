"""Measure in a fresh process, keep the results as JSON lines, and print them as Markdown."""

import json
import multiprocessing
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def best_time(call, budget_s=4.0, runs=5):
    """The best wall time and the last result. The first run is a warm-up, unless it dwarfs any compilation."""
    start, result = time.perf_counter(), call()
    times = [first] if (first := time.perf_counter() - start) > max(budget_s, 8.0) else []
    while not times or (len(times) < runs and sum(times) < budget_s):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def collect(path, measure, cases, start_method="spawn", **context):
    """Run `measure(**case, **context)` for each case, and return the newest row of every case in `path`."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    for case in cases:
        with ProcessPoolExecutor(1, multiprocessing.get_context(start_method), _silence) as process:
            try:
                figures = process.submit(measure, **case, **context).result()
            except Exception as error:  # One missing or broken library should not cost the other figures.
                print(f"{case} failed: {error!r}", file=sys.stderr)
                continue
        print(case, "done", file=sys.stderr)
        with path.open("a") as file:
            print(json.dumps({"case": case, "figures": figures}), file=file)
    rows = map(json.loads, path.read_text().splitlines())
    return list({str(row["case"]): row["case"] | row["figures"] for row in rows}.values())


def _silence():
    warnings.simplefilter("ignore")
    sys.stdout = sys.stderr


def print_table(header, rows):
    def text(cell):
        return "" if cell is None else f"{cell:.3g}" if isinstance(cell, float) else str(cell)

    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(text, row)) + " |")
    print()


def speedup(row, job, peers):
    """How many times as fast as the fastest of `peers` this row did the job."""
    times = [peer[job] for peer in peers if job in peer]
    return min(times) / row[job] if times and job in row else None
