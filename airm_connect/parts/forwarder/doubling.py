"""Tells a second scraper from a series that has ended.

A GPU's series changes whenever its labels do, as when a pod takes it. A forwarder that restarts just then writes no
staleness marker, and Vector never does, so a query sees both series for five minutes. Only two scrapers keep writing
to both in turn.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations, groupby

from airm_connect.kube.manifests import Json

GPU_LABELS = ("hostname", "gpu_id", "gpu_partition_id")
HISTORY = "15m"
"""The time for three samples of the slowest scraper whose series a query always sees."""
_LAG_SECONDS = 30
"""The time by which one forwarder may deliver its samples later than another."""

Moments = list[float]


def scraped_twice(history: Iterable[Json]) -> set[str]:
    """Return the nodes that two scrapers write a GPU of, given each series with its samples."""
    by_gpu: dict[tuple[str, ...], list[Moments]] = defaultdict(list)
    for series in history:
        gpu = tuple(series["metric"].get(label, "") for label in GPU_LABELS)
        by_gpu[gpu].append([moment for moment, _ in series["values"]])
    return {gpu[0] for gpu, series in by_gpu.items() if _has_two_scrapers(series)}


def _has_two_scrapers(series: list[Moments]) -> bool:
    return any(_alternate(first, second) for first, second in combinations(_running(series), 2))


def _running(series: list[Moments]) -> list[Moments]:
    """Return the series whose next sample is not overdue, by their own interval and the store's own clock."""
    newest = max(moment for moments in series for moment in moments)
    sampled = (moments for moments in series if len(moments) > 1)
    return [moments for moments in sampled if newest - moments[-1] <= 2 * (moments[-1] - moments[-2]) + _LAG_SECONDS]


def _alternate(first: Moments, second: Moments) -> bool:
    """Tell whether two series took turns lately.

    The slower scraper gets one sample a turn, or two if its timing varies. A GPU that goes from idle to a pod and back
    takes turns too, but long ones.
    """
    in_order = sorted([(moment, 0) for moment in first] + [(moment, 1) for moment in second])
    turns = [len(list(samples)) for _, samples in groupby(in_order, lambda sample: sample[1])]
    complete = turns[1:-1][-4:]
    return len(complete) == 4 and min(max(complete[0::2]), max(complete[1::2])) <= 2
