"""Each series' level, drift, seasons and noise as they look from every row, using that row and earlier ones only.

A reservoir is bounded, so it cannot carry a trend or a scale. It reads deviations from these moving quantities,
in units of the recent noise, and its readouts give the future's deviation from their straight continuation.
"""

from dataclasses import dataclass

import numba
import numpy as np

from millpond.arrays import Floats, Ints
from millpond.kernels.compiling import OPTIONS, compiled
from millpond.runtime.threads import in_threads
from millpond.tables.calendar import Calendar
from millpond.tables.panel import Panel, batches

CYCLES = 12  # Of a season, from which its shape is averaged.
WINDOW = 72  # Rows from which the levels and the drift are found.
INPUTS = 20
DRIFT, RATE, STRENGTH = 5, 14, 16  # The inputs with the drift, the levels' mean rate and the first season's strength.

# Moving levels from the last value to a long mean: first without the drift, then with it.
_RATES = np.array([1, 0.75, 0.52, 0.35, 0.22, 0.13, 0.07, 0.02] * 2)
_DRIFTS = np.repeat([0.0, 1.0], 8)
_ROW_DECAY, _CYCLE_DECAY = 0.96, 0.86
_STRAY = 12  # Times the mean absolute noise.
_LEVEL, _DRIFT, _TREND, _NOISE, _RATE, _TRUST = range(6)
_helper = numba.extending.register_jitable(**OPTIONS)


@dataclass(frozen=True, eq=False)
class Track:
    # Per row:
    values: Floats  # With gaps bridged by the baseline.
    seasonal: Floats
    surprise: Floats  # The value less the baseline from the row before.
    far_surprise: Floats  # The same from `far_lead` rows before.
    inputs: Floats
    # Per origin:
    scale: Floats
    baseline: Floats  # (origins, leads)
    seasons_ahead: Floats  # (origins, leads)
    lags: Floats  # Recent deviations, in units of the scale.


def track(values: Floats, panel: Panel, calendar: Calendar, origins: Ints, leads: int, jobs: int = 1) -> Track:
    """Follow each series to the end of its history, and look `leads` rows ahead from the rows in `origins`."""
    rows, count = len(values), len(origins)
    slots = np.full(rows, -1)
    slots[origins] = np.arange(count)
    seasons = np.array(calendar.seasons, np.int64)
    yearly = np.array([calendar.is_yearly(season) for season in calendar.seasons], bool)
    # Over a year, slow wandering mimics a season far more easily than noise does.
    cautions = np.where(yearly, 1.5, 1 + seasons**-0.5)
    phases = np.ascontiguousarray(calendar.phases(panel.ticks))
    lags = int(np.clip(2 * calendar.cycle + 2 if calendar.cycle != 12 else 14, 10, 100))
    per_row = values.copy(), np.zeros(rows), *np.full((2, rows), np.nan), np.zeros((rows, INPUTS))
    per_origin = np.full(count, np.nan), *(np.zeros((count, width)) for width in (leads, leads, lags))
    spans = np.column_stack([panel.starts, panel.ends, panel.bounds[1:]])
    stretches = max(calendar.long_cycle, 4) * np.array([1, 3, 9])  # Of the means; whole seasons cancel.
    stretches[-1] = seasons[-1] if yearly.any() else stretches[-1]
    settings = phases, seasons, cautions, yearly * seasons // 60, stretches, far_lead(leads), slots

    def work(part: slice) -> None:
        _follow(spans[part], *settings, *per_row, *per_origin)

    in_threads(work, list(batches(panel.lengths, 10_000)), jobs)
    return Track(*per_row, *per_origin)


def far_lead(leads: int) -> int:
    return leads // 2 + 1


@_helper
def _season_shape(work: Floats, seen: Floats, phase: Ints, shape: Floats, caution: float, blur: int) -> float:
    """Average each phase's distance from a centred mean, and shrink the result as far as noise could explain it."""
    size, period = len(work), len(shape)
    half = period // 2
    for p in range(period):
        shape[p] = 0.0
    if size < period + max(2, half):
        return 0.0
    sums, trend = np.zeros(size + 1), np.zeros(size)
    for i in range(size):
        sums[i + 1] = sums[i] + work[i] - work[0]
    first, last = half, size - half - 1
    for i in range(first, last + 1):
        edges = 0.0 if period % 2 else (work[i - half] + work[i + half]) / 2 - work[0]
        trend[i] = (sums[i + half + 1] - sums[i - half] - edges) / period
    reach = min(last - first, 2 * period)
    for i in range(1, half + 1):
        trend[first - i] = trend[first] - i * (trend[first + reach] - trend[first]) / reach
        trend[last + i] = trend[last] + i * (trend[last] - trend[last - reach]) / reach
    weights, squares, totals = np.zeros(period), np.zeros(period), np.zeros(period)
    scatter, fading, decay = 0.0, 1.0, _CYCLE_DECAY ** (1 / period)
    for i in range(size - 1, -1, -1):
        weight = fading * (1.0 if seen[i] else 1e-9) * (1.0 if first <= i <= last else 0.6)
        distance, p = work[i] - work[0] - trend[i], phase[i]
        weights[p] += weight
        squares[p] += weight * weight
        totals[p] += weight * distance
        scatter += weight * distance * distance
        fading *= decay
    freedom = doubt = mean = signal = 0.0
    for p in range(period):
        if weights[p] > 0:
            shape[p] = totals[p] / weights[p]
            scatter -= totals[p] * shape[p]
            freedom += weights[p] - squares[p] / weights[p]
            doubt += squares[p] / weights[p] ** 2
            mean += shape[p] / period
    for p in range(period):
        totals[p] = shape[p] - mean
        signal += totals[p] ** 2
    doubt *= caution * max(scatter, 0.0) / max(freedom, 1e-9)
    strength = max(0.0, 1 - doubt / signal) if signal > 0 else 0.0
    for p in range(period):
        shape[p] = 0.0
        for k in range(-blur, blur + 1):
            shape[p] += strength * totals[(p + k) % period] / (2 * blur + 1)
    return strength


@_helper
def _blend_levels(recent: Floats, seen: Floats, levels: Floats, errors: Floats, found: Floats) -> float:
    """Weigh the moving levels by how well each has tracked `recent` (latest first). Return the rows' weight."""
    size = len(recent)
    total = ages = rises = age_squares = products = start = 0.0
    weight = 1.0
    for age in range(size):
        rise = recent[age] - recent[0]
        total += weight
        ages += weight * age
        rises += weight * rise
        age_squares += weight * age * age
        products += weight * age * rise
        weight *= _ROW_DECAY
    drift = (ages * rises - total * products) / (total * age_squares - ages * ages) if size > 2 else 0.0
    oldest = min(size, 8)
    for age in range(size - oldest, size):
        start += (recent[age] - recent[0]) / oldest
    for k in range(len(levels)):
        backcast = start - _DRIFTS[k] * drift * (oldest - 1) / 2
        levels[k], errors[k] = _RATES[k] * (recent[size - 1] - recent[0]) + (1 - _RATES[k]) * backcast, 0.0
    count = 0.0
    for age in range(size - 2, -1, -1):
        counts, value = 1.0 if seen[size - 1 - age] else 0.0, recent[age] - recent[0]
        count = count * _ROW_DECAY + counts
        for k in range(len(_RATES)):
            expected = levels[k] + _DRIFTS[k] * drift
            levels[k] = expected + _RATES[k] * (value - expected)
            errors[k] = errors[k] * _ROW_DECAY + counts * abs(value - expected)
    best, tiny = np.inf, 1e-13 * abs(recent[0]) + 1e-100
    for k in range(len(levels)):
        best = min(best, errors[k] + tiny)
    total = level = trust = noise = rate = 0.0
    for k in range(len(levels)):
        weight = np.exp(-0.35 * count * np.log((errors[k] + tiny) / best) - 2.5 * _DRIFTS[k])
        levels[k] += recent[0]
        total += weight
        level += weight * levels[k]
        trust += weight * _DRIFTS[k]
        noise += weight * errors[k]
        rate += weight * _RATES[k]
    found[_LEVEL], found[_DRIFT], found[_TREND] = level / total, drift, drift * (0.2 + 0.8 * trust / total)
    found[_NOISE], found[_RATE], found[_TRUST] = noise / total / max(count, 1e-9) + tiny, rate / total, trust / total
    return count


@_helper
def _describe(
    inputs: Floats, recent: Floats, sums: Floats, levels: Floats, found: Floats, scale: float, stretches: Ints
) -> None:
    """The reservoir's inputs at one row, but for the three that `_follow` writes."""
    level, trend, rate, rows = found[_LEVEL], found[_TREND], found[_RATE], len(sums) - 1
    for place, k in enumerate((8, 10, 12, 14, 15)):
        inputs[place] = (levels[k] - level) / scale
    inputs[DRIFT], inputs[6] = 3 * found[_DRIFT] / scale, 3 * trend / scale
    for place, lag in enumerate((3, 8, 20)):
        lag = min(lag, len(recent) - 1)
        inputs[7 + place] = (recent[0] - recent[lag] - lag * trend) / scale / np.sqrt(lag + 1.0)
    for place in range(3):
        span = min(stretches[place], rows)
        mean = (sums[rows] - sums[rows - span]) / span + trend * min((span - 1) / 2, WINDOW)
        inputs[10 + place] = (mean - level) / scale / np.sqrt(1 + rate * rate * span / 3)
    inputs[RATE], inputs[15] = 2 * rate - 1, 2 * found[_TRUST] - 1
    inputs[17] = np.log(len(recent) / WINDOW) + 0.5
    inputs[19] = np.log(min(max(scale / (abs(level) + scale), 0.002), 1.0)) / 2 + 1.5


@compiled
def _follow(
    spans: Ints,
    phases: Ints,
    seasons: Ints,
    cautions: Floats,
    blurs: Ints,
    stretches: Ints,
    far: int,
    slots: Ints,
    values: Floats,
    seasonal: Floats,
    surprise: Floats,
    far_surprise: Floats,
    inputs: Floats,
    scales: Floats,
    baseline: Floats,
    ahead: Floats,
    lags: Floats,
) -> None:
    cycle = seasons[0] if len(seasons) else 1
    longest = seasons[-1] if len(seasons) else 1
    recent = np.zeros(max(WINDOW, lags.shape[1]))
    levels, errors, found = np.zeros(len(_RATES)), np.zeros(len(_RATES)), np.zeros(6)
    for series in range(len(spans)):
        start, end, bound = spans[series, 0], spans[series, 1], spans[series, 2]
        while start < end and np.isnan(values[start]):
            start += 1
        shapes, sums = np.zeros((len(seasons), longest)), np.zeros(end - start + 1)
        seen, leapt = np.zeros(end - start, np.bool_), np.zeros(end - start, np.bool_)
        calm = np.zeros(end - start)  # The values without stray ones.
        gap = 0
        expected = scale = usual = strength = 0.0
        for row in range(start, end):
            count = row + 1 - start
            seen[count - 1] = not np.isnan(values[row])
            if not seen[count - 1]:
                values[row] = expected
            calm[count - 1] = values[row]
            if seen[count - 1]:  # Now that a gap's far side is known, tilt the bridge to meet it.
                for back in range(1, gap + 1):
                    calm[count - 1 - back] += (values[row] - expected) * (1 - back / (gap + 1))
            gap = 0 if seen[count - 1] else gap + 1
            # A leap that is undone at the next row was a stray value, unless it also came a season ago.
            leap = surprise[row - 1] if count > 3 * cycle + 12 else 0.0
            if abs(leap) > _STRAY * usual and abs(calm[count - 3]) > usual and seen[count - 1]:
                leapt[count - 2] = abs(values[row] - values[row - 1] + leap) < abs(leap) / 4
                if leapt[count - 2] and not leapt[count - 2 - cycle] and not leapt[max(count - 2 - longest, 0)]:
                    calm[count - 2] -= leap
                    sums[count - 1] -= leap
                    scale = usual
            usual = scale
            sums[count] = sums[count - 1] + values[row]
            for s in range(len(seasons)):
                if (count - 1) % max(1, seasons[s] // 12) == 0:  # A long season's shape changes slowly.
                    size = min(count, CYCLES * seasons[s])
                    first, work = row + 1 - size, np.zeros(size)
                    for i in range(size):
                        work[i] = calm[count - size + i]
                        for shorter in range(s):
                            work[i] -= shapes[shorter, phases[shorter, first + i]]
                    shape = shapes[s, : seasons[s]]
                    own = _season_shape(work, seen[count - size :], phases[s, first:], shape, cautions[s], blurs[s])
                    strength = own if s == 0 else strength
            size = min(count, len(recent) if slots[row] >= 0 else WINDOW)
            for age in range(size):
                recent[age] = calm[count - 1 - age]
                for s in range(len(seasons)):
                    recent[age] -= shapes[s, phases[s, row - age]]
            window = recent[: min(count, WINDOW)]
            weight = _blend_levels(window, seen[count - len(window) :], levels, errors, found)
            level, trend = found[_LEVEL], found[_TREND]
            if count <= 3:  # Too few changes to measure the noise by.
                scale = max(found[_NOISE], (0.02 if count < 3 else 0.0) * abs(values[row]))
            elif weight > 1:  # Noise varies within a long cycle; the scale should not.
                share = 1.0 if cycle <= 12 else max(1 / cycle, 4 / count)
                scale = (1 - share) * scale + share * found[_NOISE]
            _describe(inputs[row], window, sums[: count + 1], levels, found, scale, stretches)
            seasonal[row] = values[row] - recent[0]
            if count > 1 and seen[count - 1]:
                surprise[row] = values[row] - expected
                inputs[row, 13] = surprise[row] / scale
            inputs[row, STRENGTH], inputs[row, 18] = 2 * strength - 1, np.log(max(found[_NOISE] / scale, 0.1))
            expected = level
            if seen[count - 1] or weight > 10:  # A long gap levels off.
                expected += trend
            for s in range(len(seasons)):
                expected += shapes[s, phases[s, min(row + 1, bound - 1)]]
            if count > 2 * cycle + 2 and row + far < end:
                far_surprise[row + far] = values[row + far] - level - far * trend
                for s in range(len(seasons)):
                    far_surprise[row + far] -= shapes[s, phases[s, row + far]]
            slot = slots[row]
            if slot >= 0:
                scales[slot] = scale
                for lead in range(baseline.shape[1]):
                    for s in range(len(seasons)):
                        ahead[slot, lead] += shapes[s, phases[s, min(row + 1 + lead, bound - 1)]]
                    baseline[slot, lead] = level + trend * (lead + 1) + ahead[slot, lead]
                for age in range(lags.shape[1]):
                    back = min(age, size - 1)
                    lags[slot, age] = (recent[back] - level + trend * back) / scale
