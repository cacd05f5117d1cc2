#!/usr/bin/env python3
"""Times a Levenberg-Marquardt loop, written for this one model and compiled by Numba, on the peaks of the `fit` group.

It solves the normal equations with no safeguard, and gives no statuses or standard errors.
"""

import json
import math
from functools import partial

import numba
import numpy as np
from fit_scipy import START, Floats, median_ms, peak_data, polish

LANES, POINTS, CHECKED_LANES = 100_000, 64, 2000
# A fit ends when its step is this short, in standard errors.
TOLERANCE = 1e-7


def gram(y: Floats, b: Floats, bell: Floats, products: Floats) -> None:
    """Sets the upper triangle of the products of the Jacobian's four columns and the residuals."""
    height, centre, per_width, background = b[0], b[1], 1 / b[2], b[3]
    for x in range(len(y)):
        bell[x] = math.exp(-0.5 * ((x - centre) * per_width) ** 2)
    aa = ab = ac = ad = ar = bb = bc = bd = br = cc = cd = cr = dr = rr = 0.0
    for x in range(len(y)):
        u = (x - centre) * per_width
        by_height, residual = bell[x], y[x] - background - height * bell[x]
        by_centre = by_height * u * (height * per_width)
        by_width = by_centre * u
        aa, ab, ac = aa + by_height**2, ab + by_height * by_centre, ac + by_height * by_width
        bb, bc, cc = bb + by_centre**2, bc + by_centre * by_width, cc + by_width**2
        ad, bd, cd, dr = ad + by_height, bd + by_centre, cd + by_width, dr + residual
        ar, br, cr = ar + by_height * residual, br + by_centre * residual, cr + by_width * residual
        rr += residual**2
    products[0, 0], products[0, 1], products[0, 2], products[0, 3], products[0, 4] = aa, ab, ac, ad, ar
    products[1, 1], products[1, 2], products[1, 3], products[1, 4] = bb, bc, bd, br
    products[2, 2], products[2, 3], products[2, 4] = cc, cd, cr
    products[3, 3], products[3, 4], products[4, 4] = len(y), dr, rr


def propose(products: Floats, damping: float, b: Floats, work: Floats, trial: Floats) -> float:
    """Sets `trial` by Gaussian elimination, and gives the fall in the sum of squares that it promises."""
    for i in range(4):
        for j in range(i, 5):
            work[i, j] = products[i, j]
        work[i, i] *= 1 + damping
    fall = 0.0
    for k in range(4):
        work[k, k] = 1 / work[k, k]
        fall += work[k, 4] ** 2 * work[k, k]
        for i in range(k + 1, 4):
            multiplier = work[k, i] * work[k, k]
            for j in range(i, 5):
                work[i, j] -= multiplier * work[k, j]
    for k in range(3, -1, -1):
        step = work[k, 4] * work[k, k]
        trial[k] = b[k] + step
        for i in range(k):
            work[i, 4] -= work[i, k] * step
    return fall


compile_fast = numba.njit(fastmath=True, error_model="numpy")
fast_gram, fast_propose = compile_fast(gram), compile_fast(propose)


def fit_all(ys: Floats, start: Floats) -> Floats:
    fits, bell, trial = np.empty((len(ys), 4)), np.empty(POINTS), np.empty(4)
    best, tried, work = np.zeros((5, 5)), np.zeros((5, 5)), np.zeros((4, 5))
    for lane in range(len(ys)):
        y, b, damping = ys[lane], fits[lane], 1e-3
        b[:] = start
        fast_gram(y, b, bell, best)
        for _ in range(100):
            if fast_propose(best, damping, b, work, trial) * (POINTS - 4) < TOLERANCE**2 * best[4, 4]:
                break
            fast_gram(y, trial, bell, tried)
            is_better = tried[4, 4] <= best[4, 4] * (1 + 1e-13)
            damping *= 0.1 if is_better else 10.0
            if is_better:
                best, tried = tried, best
                for k in range(4):
                    b[k] = trial[k]
    return fits


def main() -> None:
    x, ys = peak_data(LANES, POINTS)
    run = partial(compile_fast(fit_all), ys, np.array(START))
    found = run()[:CHECKED_LANES]
    minima = (polish(x, y, b) for y, b in zip(ys, found))
    error = max(np.max(np.abs(b - best) / errors) for b, (best, errors) in zip(found, minima, strict=True))
    case = f"fit/gaussian/f64/lanes{LANES}/points{POINTS}"
    print(json.dumps({"case": case, "impl": "numba", "ms": round(median_ms(run), 2), "error": error}))


if __name__ == "__main__":
    main()
