"""The cores and memory that this process may use: a container's or a batch job's, where those are limited."""

import math


def available_cores() -> int:
    from joblib import cpu_count

    return cpu_count()


def memory_limit() -> float:
    """Return the most bytes that the process could hold, or infinity on a system that does not say."""
    import proclimits

    budget = proclimits.get_memory_budget()
    return budget.limit if budget else proclimits.get_machine_memory_bytes() or math.inf
