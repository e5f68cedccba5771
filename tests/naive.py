"""A slow NumPy twin of the models, straight from the equations.

It takes a fitted model's options and drawn matrices. The wiring, scaling, features, readout and loops are its own.
"""

from itertools import combinations_with_replacement, product

import numpy as np
from scipy import sparse

from millpond import NVAR, Deep, Reservoir

FUNCTIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": lambda x: 0.5 + 0.5 * np.tanh(x / 2),
    "sin": np.sin,
}
_INVERSES = {"tanh": np.arctanh, "sigmoid": lambda y: np.log(y / (1 - y)), "sin": np.arcsin}


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def activate(activation, x):
    """`activation` is a function, a name, or a position in FUNCTIONS for each unit."""
    if callable(activation):
        return activation(x)
    if isinstance(activation, str):
        return FUNCTIONS[activation](x)
    return np.choose(activation, [function(x) for function in FUNCTIONS.values()])


def step(block, u, r):
    """r' = (1 - a) r + a f(f_in(W_in u) + W r + b)."""
    total = activate(block.input_activation, block.drive @ u) + block.recurrent @ r + block.bias
    return (1 - block.leak) * r + block.leak * activate(block.activation, total)


def states(block, inputs, r=None):
    """One layer's state after each row of normalised inputs."""
    r = np.zeros(len(block.bias)) if r is None else r
    return np.array([r := step(block, u, r) for u in inputs])


def ridge(features, targets, penalty, intercept=True, weights=None):
    """The (features, outputs) slopes and the intercepts, by an SVD for each output over its known rows."""
    weights = np.ones(len(features)) if weights is None else weights
    slopes, constants = [], []
    for target in targets.T:
        known = ~np.isnan(target)
        rows, target, weight = features[known], target[known], weights[known]
        centre, level = (intercept * np.average(each, axis=0, weights=weight) for each in (rows, target))
        left, values, right = np.linalg.svd((rows - centre) * np.sqrt(weight)[:, None], full_matrices=False)
        kept = values > (0 if penalty else 1e-15 * values[0])
        gains = np.divide(values, values**2 + penalty, out=np.zeros_like(values), where=kept)
        slopes.append(right.T @ (gains * (left.T @ ((target - level) * np.sqrt(weight)))))
        constants.append(level - centre @ slopes[-1])
    return np.array(slopes).T, np.array(constants)


def scaling(rows, kind="std"):
    """The shift and scale of each column. A constant one is left unscaled."""
    if kind is None:
        return np.zeros(rows.shape[1]), np.ones(rows.shape[1])
    low, high = rows.min(axis=0), rows.max(axis=0)
    shift, scale = (rows.mean(axis=0), rows.std(axis=0)) if kind == "std" else ((high + low) / 2, (high - low) / 2)
    return shift, np.where(high > low, scale, 1.0)


class Body:
    """Any architecture, from a zero state. Calling it takes one step and returns what the readout reads."""

    def __init__(self, architecture, network, readout=None, parameters=0):
        self.architecture, self.blocks, self.readout = architecture, network.blocks, readout
        self.is_parameter = np.arange(network.inputs) >= network.inputs - parameters
        self.states, self.past = [np.zeros(len(block.bias)) for block in self.blocks], []

    def _advance(self, part, u, shown):
        if isinstance(part, Reservoir):
            index = len(shown)
            self.states[index] = step(self.blocks[index], u, self.states[index])
            shown.append((activate(self.blocks[index].state_activation, self.states[index]), 0))
            return self.states[index]
        if isinstance(part, NVAR):
            lags = range(0, part.delays * part.spacing, part.spacing)
            taps = np.concatenate([self.past[-1 - lag] if lag < len(self.past) else 0 * u for lag in lags])
            shown.append((taps, part.degree))
            return taps
        if not isinstance(part, Deep):
            return np.concatenate([self._advance(member, u, shown) for member in part.members()])
        for member in part.members():
            u = self._advance(member, u, shown)
        return u

    def __call__(self, u):
        self.past.append(u)
        self._advance(self.architecture, u, shown := [])
        skip, squares = (self.readout.skip, self.readout.squares) if self.readout else (False, False)
        linear = np.concatenate([values for values, _ in shown])
        units = np.flatnonzero(np.concatenate([np.full(len(values), not degree) for values, degree in shown]))
        if squares == "alternate":
            linear[units[1::2]] **= 2
        skipped = {True: u, False: u[:0], "data": u[~self.is_parameter], "parameters": u[self.is_parameter]}[skip]
        monomials = [
            np.prod(factors)
            for taps, degree in shown
            for order in range(2, degree + 1)
            for factors in combinations_with_replacement(taps, order)
        ]
        has_nvar = len(units) < len(linear)  # Its taps hold the inputs already.
        appended = linear[units] ** 2 if squares == "append" else []
        return np.concatenate([linear, [] if has_nvar else skipped, monomials, appended])

    def run(self, inputs):
        return np.array([self(u) for u in inputs])


def _columns(values):
    return np.reshape(values, (len(values), -1))


def _fit(rows, targets, readout, weights=None):
    """A function from features to outputs."""
    inverse = _INVERSES.get(readout.activation, lambda y: y)
    slopes, constants = ridge(np.vstack(rows), inverse(np.vstack(targets)), readout.ridge, readout.intercept, weights)
    return lambda features: activate(readout.activation, features @ slopes + constants)


class Regressor:
    """The twin of a fitted ESNRegressor, trained on the same lists of sequences."""

    def __init__(self, model, X, y, weights=None):
        member = model.model_.members[0]
        self.recipe, self.network = member.recipe, member.circuit.networks[0]
        X, y, washout = [*map(_columns, X)], [*map(_columns, y)], self.recipe.washout
        self.shift, self.scale = scaling(np.hstack([np.vstack(X), np.vstack(y)]), self.recipe.normalize)
        self.rest, rows, targets = self.shift[X[0].shape[1] :], [], []
        for inputs, outputs in zip(X, y, strict=True):
            before = np.vstack([np.vstack(y).mean(axis=0), outputs[:-1]])
            rows.append(self._body().run(map(self._read, inputs, before))[washout:])
            targets.append((outputs - before if self.recipe.readout.increments else outputs)[washout:])
        self.features, self.targets = np.vstack(rows), np.vstack(targets)
        self.output = _fit(rows, targets, self.recipe.readout, weights and np.hstack([w[washout:] for w in weights]))

    def _body(self):
        return Body(self.recipe.reservoir, self.network, self.recipe.readout)

    def _read(self, x, previous):
        u = (np.concatenate([x, previous]) - self.shift) / self.scale
        return u if self.recipe.feedback else u[: len(x)]

    def predict(self, X):
        body, y, outputs = self._body(), self.rest, []
        for x in _columns(X):
            y = self.output(body(self._read(x, y))) + (y if self.recipe.readout.increments else 0)
            outputs.append(y)
        return np.array(outputs)


def windows(grid, size, halo, periodic, variables=1):
    """For each patch, the channels that it reads (None outside the grid) and those that it predicts."""
    size, halo, periodic = (np.broadcast_to(option, len(grid)) for option in (size, halo, periodic))

    def channels(first, stop):
        for site in product(*map(range, first, stop)):
            inside = (periodic | ((np.array(site) >= 0) & (np.array(site) < grid))).all()
            start = np.ravel_multi_index(site, grid, mode="wrap") * variables
            yield from (start + variable if inside else None for variable in range(variables))

    corners = map(np.array, product(*(range(0, sites, each) for sites, each in zip(grid, size, strict=True))))
    return [([*channels(at - halo, at + size + halo)], [*channels(at, at + size)]) for at in corners]


class Forecaster:
    """The twin of a fitted ESNForecaster, trained on the same lists of sequences. `observed` must be positions."""

    def __init__(self, model, y, X=None, parameters=None):
        member, y, patches = model.model_.members[0], [*map(_columns, y)], model.patches
        self.recipe, self.networks, self.stride = member.recipe, member.circuit.networks, model.stride
        self.channels = channels = y[0].shape[1]
        observed = sorted(model.observed or range(channels))
        self.differenced = np.isin(range(channels), model.model_.framing.differenced)
        self.relative = self.differenced | (np.isin(range(channels), observed) & self.recipe.readout.increments)
        self.lanes = [(observed, range(channels))]
        if patches:
            grid = patches.grid or (channels // patches.variables,)
            self.lanes = windows(grid, patches.size, patches.halo, patches.periodic, patches.variables)
        self.parameters = 0 if parameters is None else np.size(parameters[0])
        steps = [self._steps(values) for values in y]
        given = [
            self._given(len(each), X and X[i], None if parameters is None else parameters[i])
            for i, each in enumerate(steps)
        ]
        self.scaling = scaling(np.vstack([self._seen(each) for each in steps]), self.recipe.normalize)
        if patches and patches.shared:
            pooled = scaling(np.vstack(steps).reshape(-1, patches.variables), self.recipe.normalize)
            self.scaling = [np.tile(each, channels // patches.variables) for each in pooled]
        self.given_scaling = scaling(np.vstack(given), self.recipe.normalize)
        rows, targets = ([[] for _ in self.networks] for _ in range(2))
        for values, known in zip(steps, given, strict=True):
            wanted = values[1:] - values[:-1, -1:] * self.relative
            for lane, body in enumerate(self._bodies()):
                inputs = [self._read(lane, *pair) for pair in zip(self._seen(values)[:-1], known[1:], strict=True)]
                rows[lane % len(rows)].append(body.run(inputs)[self.recipe.washout :])
                targets[lane % len(rows)].append(_columns(wanted[..., self.lanes[lane][1]])[self.recipe.washout :])
        self.outputs = [_fit(*pair, self.recipe.readout) for pair in zip(rows, targets, strict=True)]

    def _steps(self, rows):
        """(steps, stride, channels), ending on the last row."""
        rows = _columns(rows)
        return rows[len(rows) % self.stride :].reshape(-1, self.stride, rows.shape[1])

    def _given(self, count, X, parameters):
        covariates = np.zeros((count, 0)) if X is None else _columns(self._steps(X))
        return np.hstack([covariates, np.tile(np.ravel([] if parameters is None else parameters), (count, 1))])

    def _seen(self, steps):
        levels = steps[:, -1]
        return np.where(self.differenced, np.diff(levels, axis=0, prepend=levels[:1]), levels)

    def _bodies(self):
        networks = (self.networks[lane % len(self.networks)] for lane in range(len(self.lanes)))
        return [Body(self.recipe.reservoir, network, self.recipe.readout, self.parameters) for network in networks]

    def _read(self, lane, seen, given):
        seen = (seen - self.scaling[0]) / self.scaling[1]
        window = [0.0 if channel is None else seen[channel] for channel in self.lanes[lane][0]]
        return np.concatenate([window, (given - self.given_scaling[0]) / self.given_scaling[1]])

    def run(self, history, horizon, X=None, parameters=None):
        """The one-step predictions along `history`, and the forecast after it. `X` covers both, in whole steps."""
        steps, bodies, predictions = list(self._steps(history)), self._bodies(), []
        known, total = len(steps), len(steps) - (-horizon // self.stride)
        given = self._given(total, X, parameters)
        for t in range(1, total):
            seen, rows = self._seen(np.array(steps[max(t - 2, 0) : t]))[-1], np.zeros_like(steps[0])
            for lane, body in enumerate(bodies):
                output = self.outputs[lane % len(self.outputs)](body(self._read(lane, seen, given[t])))
                rows[:, self.lanes[lane][1]] = output.reshape(self.stride, -1)
            predictions.append(rows + np.where(self.relative, steps[t - 1][-1], 0.0))
            if t >= known:
                steps.append(predictions[-1])
        return np.vstack(predictions[:known]), np.vstack(predictions[known - 1 :])[:horizon]
