"""Test accuracy and fit time of ESNClassifier with default settings, on each data set's given split.

The folder holds Japanese Vowels as UCI's ae.train and ae.test, or sets of the UCR and UEA archives as
NAME_TRAIN.ts and NAME_TEST.ts.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from records import print_table

from millpond import ESNClassifier

VOWEL_SPEAKERS = {"ae.train": [30] * 9, "ae.test": [31, 35, 88, 44, 29, 24, 40, 50, 29]}


def read_vowels(path):
    """A row of ones ends each sequence, and the speakers come in order."""
    rows = np.loadtxt(path)
    ends = np.flatnonzero((rows == 1).all(axis=1))
    sequences = [part[:-1] for part in np.split(rows, ends + 1)[:-1]]
    return sequences, np.repeat(np.arange(9), VOWEL_SPEAKERS[path.name])


def read_ts(path):
    """A line holds each channel's values, then the label, with colons between."""
    lines = [line.split(":") for line in path.read_text().splitlines() if line and line[0] not in "#@%"]
    sequences = [np.array([channel.split(",") for channel in line[:-1]], float).T for line in lines]
    return sequences, [line[-1] for line in lines]


def measure(train, test, seeds):
    accuracies, seconds = [], []
    for seed in range(seeds):
        start = time.perf_counter()
        model = ESNClassifier(random_state=seed).fit(*train)
        seconds.append(time.perf_counter() - start)
        accuracies.append(model.score(*test))
    return [f"{np.mean(accuracies):.4f}", f"{min(accuracies):.4f}", float(np.median(seconds)), max(seconds)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", help="names of .ts sets; default: Japanese Vowels")
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    if args.sets:
        sets = {name: [read_ts(args.folder / f"{name}_{part}.ts") for part in ("TRAIN", "TEST")] for name in args.sets}
    else:
        sets = {"Japanese Vowels": [read_vowels(args.folder / name) for name in VOWEL_SPEAKERS]}
    rows = [[name, *measure(*parts, args.seeds)] for name, parts in sets.items()]
    print_table(["Set", "Mean accuracy", "Worst", "Median fit, s", "Slowest fit, s"], rows)


if __name__ == "__main__":
    main()
