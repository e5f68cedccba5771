"""The kernels check no bounds, so these arrays must check themselves."""

from dataclasses import replace
from operator import attrgetter

import cases
import numpy as np
import pytest

from millpond import Patches


@pytest.fixture(scope="module")
def parts():
    circuit = cases.forecaster(patches=Patches(2, 1)).fit(cases.waves(60, 4)).model_.members[0].circuit
    network = circuit.networks[0]
    return {"circuit": circuit, "wiring": circuit.wiring, "network": network, "block": network.blocks[0]}


@pytest.mark.parametrize(
    ("part", "field", "spoil"),
    [
        ("block", "drive", lambda values: values[1:]),
        ("block", "recurrent", lambda values: values * np.nan),
        ("block", "bias", lambda values: values.astype("float32")),
        ("block", "leak", lambda values: values[1:]),
        ("block", "activation", lambda _: "swish"),
        ("block", "activation", lambda _: np.full(20, 5)),
        ("block", "state_activation", lambda _: np.zeros(3, int)),
        ("network", "blocks", lambda blocks: (replace(blocks[0], sources=blocks[0].sources + 1),)),
        ("network", "blocks", lambda _: ()),
        ("network", "shown", lambda values: values + 1),
        ("network", "shown", lambda values: values - 1),
        ("network", "products", lambda _: np.array([[99, 0, 0]])),
        ("wiring", "columns", lambda values: values + 1),
        ("wiring", "columns", lambda values: values[:1]),
        ("wiring", "outputs", lambda values: values - 1),
        ("wiring", "outputs", lambda values: values * 1.0),
        ("wiring", "bases", lambda values: values + 9),
        ("circuit", "networks", lambda networks: networks * 3),
        ("circuit", "scale", lambda values: values * 0),
        ("circuit", "shift", lambda values: values[1:]),
        ("circuit", "dtype", lambda _: "int8"),
    ],
)
def test_an_inconsistent_part_is_refused(parts, part, field, spoil):
    with pytest.raises(ValueError, match="inconsistent"):
        replace(parts[part], **{field: spoil(attrgetter(field)(parts[part]))})
