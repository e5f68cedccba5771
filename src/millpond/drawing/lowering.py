"""Lowering any architecture, and what its readout reads, to one `Network`."""

import math
from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from millpond.arrays import Floats, Ints
from millpond.descriptions.options import check_among, check_count, check_kind
from millpond.descriptions.readout import Readout
from millpond.descriptions.reservoirs import ARCHITECTURES, NVAR, Architecture, Deep, Reservoir
from millpond.drawing import weights
from millpond.errors import TooLargeError
from millpond.network import PARAMETER, Block, Network

MAX_MONOMIALS = 1_000_000


def draw_network(
    architecture: Architecture, readout: Readout, roles: Ints, seed: tuple[int, ...], covariance: Callable[[], Floats]
) -> Network:
    """Draw a network for inputs with these `roles`. `covariance` gives the normalised inputs', if PCA asks for it."""
    lowering = _Lowering(roles, seed, covariance)
    lowering.add(check_kind("reservoir", architecture, *ARCHITECTURES), np.arange(len(roles)))
    return lowering.network(readout)


class _Lowering:
    def __init__(self, roles: Ints, seed: tuple[int, ...], covariance: Callable[[], Floats]) -> None:
        self.roles, self.seed, self.covariance = roles, seed, covariance
        self.blocks: list[Block] = []
        self.shown: list[Ints] = []
        self.degrees: list[int] = []  # Per block: an NVAR's degree, or 0 for a reservoir.
        self.size = len(roles)

    def add(self, architecture: Architecture, sources: Ints, feeds_a_layer: bool = False) -> Ints:
        """Add blocks that read `sources`, and return the signals that a next layer would read."""
        if isinstance(architecture, Reservoir):
            return self._append(self._reservoir(architecture, sources), np.arange(weights.count_units(architecture)), 0)
        if isinstance(architecture, NVAR):
            if feeds_a_layer or sources[0] >= len(self.roles):
                raise ValueError(
                    "An NVAR reads the data and feeds only the readout. Put it in a Wide, beside the layers."
                )
            return self._nvar(architecture, sources)
        members = architecture.members()
        if not isinstance(architecture, Deep):
            return np.concatenate([self.add(member, sources, feeds_a_layer) for member in members])
        for index, member in enumerate(members, 1):
            sources = self.add(member, sources, feeds_a_layer or index < len(members))
        return sources

    def _append(self, block: Block, shown: Ints, degree: int) -> Ints:
        self.blocks.append(block)
        self.shown.append(self.size + shown)
        self.degrees.append(degree)
        self.size += block.units
        return self.shown[-1]

    def _reservoir(self, reservoir: Reservoir, sources: Ints) -> Block:
        units, is_data = weights.count_units(reservoir), bool(sources[0] < len(self.roles))
        is_parameter = self.roles == PARAMETER if is_data else np.zeros(len(sources), bool)
        # A stream per array, so that changing one option leaves the other arrays as they were.
        streams = [np.random.default_rng([*self.seed, len(self.blocks), stream]) for stream in range(3)]
        leak = weights.leak_rates(reservoir.leak_rate, units, streams[0])
        slots = ("activation", "input_activation", "state_activation")
        activations = [weights.activation(slot, getattr(reservoir, slot), units) for slot in slots]
        source = weights.Source(is_parameter, is_data, self.covariance)
        drive, bias = weights.input_weights_and_bias(reservoir, units, source, streams[1])
        return Block(sources, drive, weights.recurrent_weights(reservoir, units, streams[2]), bias, leak, *activations)

    def _nvar(self, nvar: NVAR, sources: Ints) -> Ints:
        """The delays are a linear block that shifts its inputs along."""
        delays, spacing = check_count("delays", nvar.delays), check_count("spacing", nvar.spacing)
        degree, width = check_count("degree", nvar.degree, high=20), len(sources)
        units = width * ((delays - 1) * spacing + 1)
        if units > weights.MAX_UNITS or math.comb(width * delays + degree, degree) > MAX_MONOMIALS:
            raise TooLargeError(
                f"{nvar} on {width} inputs passes the limit of {MAX_MONOMIALS:,} monomials or its delays are too long."
            )
        drive, shift = (sparse.eye_array(units, width, format="csr"), sparse.eye_array(units, k=-width, format="csr"))
        taps = (np.arange(delays)[:, None] * spacing * width + np.arange(width)).ravel()
        return self._append(Block(sources, drive, shift, np.zeros(units), np.ones(units), "identity"), taps, degree)

    def network(self, readout: Readout) -> Network:
        """The features are the states, the skipped inputs, NVAR's monomials, then any appended squares."""
        skip = check_among("skip", readout.skip, (True, False, "data", "parameters"))
        squares = check_among("squares", readout.squares, (False, "alternate", "append"))
        skipped = {"data": self.roles != PARAMETER, "parameters": self.roles == PARAMETER}.get(skip, bool(skip))
        # An NVAR shows the present inputs already.
        shown = np.concatenate([*self.shown, np.flatnonzero(skipped & np.full(len(self.roles), not any(self.degrees)))])
        places = np.split(np.arange(len(shown)), np.cumsum([len(part) for part in self.shown]))
        monomials: dict[tuple[int, ...], int] = {}
        products = []
        for taps, degree in zip(places, self.degrees, strict=False):
            for order in range(2, degree + 1):
                for factors in combinations_with_replacement(taps.tolist(), order):
                    monomials[factors] = len(shown) + len(monomials)
                    products.append((monomials[factors], monomials.get(factors[:-1], factors[0]), factors[-1]))
        states = np.flatnonzero(np.repeat(self.degrees, [len(part) for part in self.shown]) == 0)
        squared = states[1::2] if squares == "alternate" else states if squares else states[:0]
        targets = squared if squares == "alternate" else len(shown) + len(products) + np.arange(len(squared))
        table = np.vstack([np.array(products, np.int64).reshape(-1, 3), np.column_stack([targets, squared, squared])])
        return Network(len(self.roles), tuple(self.blocks), shown, table)
