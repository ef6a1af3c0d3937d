"""The upper envelope of straight lines, for the rule of a maximum."""

import numba
import numpy as np

from whyserve.gradients.graph.step import Array


def _leading_shares(start: Array, end: Array) -> Array:
    """For each row of lines from `start` to `end`, the share of the way that each is on top."""
    shares = np.zeros_like(start)
    for row in range(len(start)):
        first, last = start[row], end[row]
        leader = 0
        for line in range(1, len(first)):
            if (first[line], last[line]) > (first[leader], last[leader]):
                leader = line
        since = 0.0
        while leader >= 0:
            until, successor, twins = 1.0, -1, 0
            for line in range(len(first)):
                behind = np.float64(first[leader]) - first[line]
                ahead = np.float64(last[line]) - last[leader]
                twins += behind == 0 and ahead == 0
                if ahead > 0 and behind + ahead > 0:
                    crossing = max(behind / (behind + ahead), since)
                    if crossing < until:
                        until, successor = crossing, line
            for line in range(len(first)):
                if first[line] == first[leader] and last[line] == last[leader]:
                    shares[row, line] = (until - since) / max(twins, 1)
            leader, since = successor, until
    return shares


try:
    leading_shares = numba.njit(cache=True, nogil=True)(_leading_shares)
except RuntimeError:  # no folder for the cache can be written
    leading_shares = numba.njit(nogil=True)(_leading_shares)
