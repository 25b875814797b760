"""PromQL for the use of GPUs, which `nodes` and the dashboard share."""

ACTIVITY = "gpu_gfx_activity"
IDLE_PERCENT = 5


def held_and_idle(matchers: str, window: str) -> str:
    """Select the GPUs that one pod has held for the whole window, and has not used in it."""
    held = f'{ACTIVITY}{{{matchers},pod!=""}}'
    return f"max_over_time({held}[{window}]) < {IDLE_PERCENT} and {held} and {held} offset {window}"


def mean(by: str, matchers: str, window: str) -> str:
    """Average over samples, and not over series, since a GPU starts a new series with each pod."""
    samples = f"{ACTIVITY}{{{matchers}}}[{window}]"
    return f"sum by ({by}) (sum_over_time({samples})) / sum by ({by}) (count_over_time({samples}))"
