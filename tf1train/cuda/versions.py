"""Versions of CUDA and compute capabilities, which are both pairs of numbers."""

Version = tuple[int, int]

# The first driver for each version of CUDA that matters here.
_DRIVERS = {(12, 0): 525, (12, 5): 555, (13, 0): 580}


def driver_for(cuda: Version) -> str:
    if cuda in _DRIVERS:
        return f"version {_DRIVERS[cuda]} or later"
    return f"one for CUDA {dotted(cuda)} or later"


def dotted(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
