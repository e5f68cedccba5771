"""The Lyapunov spectrum of default Lorenz models, beside the system's own."""

import time

import numpy as np

from millpond import ESNForecaster, analysis, datasets

if __name__ == "__main__":
    rows = []
    for seed in range(5):
        model = ESNForecaster(random_state=seed).fit(datasets.lorenz(10_000, random_state=seed))
        began = time.perf_counter()
        exponents = analysis.lyapunov_spectrum(model, dt=0.02)
        rows.append([*exponents, analysis.kaplan_yorke_dimension(exponents), time.perf_counter() - began])
    print(f"{'':10}" + "".join(f"{name:>10}" for name in ("first", "second", "third", "dimension", "seconds")))
    for name, row in [("Lorenz-63", [0.906, 0, -14.57, 2.062]), *enumerate(rows), ("median", np.median(rows, axis=0))]:
        print(f"{name!s:10}" + "".join(f"{value:10.3f}" for value in row))
