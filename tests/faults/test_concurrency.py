"""A fit on another thread is played by one that the first model's own activation starts."""

import numpy as np
import pytest
from cases import forecaster, layer, waves
from numpy.testing import assert_array_equal

from millpond import ESNClassifier, Readout, TableForecaster


def classifier(reservoir):
    return ESNClassifier(reservoir, readout=Readout(1e-2), representation="mean", bidirectional=False)


def table(rows):
    return pytest.importorskip("pandas").DataFrame({"t": np.arange(len(rows)), "y": rows[:, 0]})


@pytest.mark.parametrize(
    ("make", "data", "use"),
    [
        (forecaster, lambda x: [x], lambda model, x: model.forecast(5, history=x)),
        (classifier, lambda x: [x.reshape(6, 10, 2), np.arange(6) % 2], lambda model, x: model.predict_proba([x])),
        (
            lambda reservoir: TableForecaster(horizon=2, time="t", reservoir=reservoir, strategy="direct"),
            lambda x: [table(x)],
            lambda model, _: model.forecast(),
        ),
    ],
)
def test_a_call_sees_one_fit_throughout(make, data, use):
    first, second, pending = waves(60), 3 * waves(60, seed=1)[::-1] ** 2, []

    def activation(values):
        while pending:
            model.fit(*data(pending.pop()))
        return np.tanh(values)

    model = make(layer(5, activation=activation)).fit(*data(first))
    wanted = use(model, first)
    pending.append(second)
    assert_array_equal(use(model, first), wanted)
    assert not np.array_equal(use(model, first), wanted)
