"""Time every feature through each interface, at three sizes, beside the peers and the BLAS floor. Linux only.

A size reads "units, rows × channels", with the number of sequences before the rows. Each library runs each size in a
fresh process. A time is the best of a few runs after a warm-up; `fit` includes drawing the reservoir, and a forecast
is a fifth as long as the record. Memory is how far the process's peak rose, the data included, or a command's whole
peak. A peer that fails or runs out of time keeps the jobs that it finished.
"""

import argparse
import contextlib
import multiprocessing
import resource
import signal
from pathlib import Path

import psutil
from records import best_time, collect, print_table
from workloads import FLOOR, WORKLOADS

# Imported once, before the processes are forked.
PRELOADED = ["workloads", "millpond.estimators.forecaster", "resdag", "orc.forecaster", "reservoirpy.nodes", "esnfed"]


def measure(workload, size, library, budget_s, limit_s):
    sizes, runners = WORKLOADS[workload]
    figures, resident = {}, psutil.Process().memory_info().rss

    def timed(job, call):
        figures[job], result = best_time(call, budget_s, runs=20)
        return result

    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(0 if library in ("millpond", FLOOR) else limit_s)
    with contextlib.suppress(KeyboardInterrupt):
        runners[library](timed, sizes[size])
    signal.alarm(0)
    own, child = (1024 * resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return {"seconds": figures, "megabytes": max(own - resident, child) / 1e6}


def duration(seconds):
    value, unit = (seconds, "s") if seconds >= 1 else (seconds * 1e3, "ms")
    return f"{float(f'{value:.2g}'):g} {unit}"


def cell(job, own, others):
    """In bold: a peer is within 2 times, and we are not within 1.25 times of the floor."""
    seconds, times = (
        own["seconds"][job],
        {row["library"]: row["seconds"][job] for row in others if job in row["seconds"]},
    )
    floor, parts, is_close = times.pop(FLOOR, 0), [duration(seconds)], False
    if times:
        fastest = min(times, key=times.get)
        parts.append(f"{float(f'{times[fastest] / seconds:.2g}'):g}× {fastest}")
        is_close = times[fastest] < 2 * seconds and seconds > 1.25 * floor
    if floor:
        parts.append(f"{float(f'{seconds / floor:.2g}'):g} floors")
    return f"**{', '.join(parts)}**" if is_close else ", ".join(parts)


def report(rows, workloads):
    lines = []
    for workload in workloads:
        table = {}
        for size, description in enumerate(WORKLOADS[workload][0]):
            alike = {row["library"]: row for row in rows if (row["workload"], row["size"]) == (workload, size)}
            if own := alike.pop("millpond", None):
                cells = {job: cell(job, own, alike.values()) for job in own["seconds"]}
                heading = f"{str(description).removeprefix('0, ')}: {own['megabytes']:,.0f} MB"
                for job, text in {f"*{workload}*": f"*{heading}*", **cells}.items():
                    table.setdefault(job, [""] * 3)[size] = text
        lines += [[job, *cells] for job, cells in table.items()]
    print_table(["", "Tiny", "Usual", "Ten times"], lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="where results are kept")
    parser.add_argument("--work", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--sizes", nargs="+", type=int, choices=range(3), default=range(3))
    parser.add_argument("--only", nargs="*", help="libraries to run; none: just print")
    parser.add_argument("--budget", type=float, default=0.5, help="seconds after which a job is not repeated")
    parser.add_argument("--limit", type=int, default=60, help="seconds that a peer has for one size")
    args = parser.parse_args()
    multiprocessing.set_forkserver_preload(PRELOADED)
    cases = [
        {"workload": workload, "size": size, "library": library}
        for workload in args.work
        for size in args.sizes
        for library in WORKLOADS[workload][1]
        if args.only is None or library in args.only
    ]
    limits = {"budget_s": args.budget, "limit_s": args.limit}
    report(collect(args.folder / "everything.jsonl", measure, cases, "forkserver", **limits), args.work)


if __name__ == "__main__":
    main()
