"""The ways in which drivers divide a work-group into sub-groups."""

from math import prod


def divide(group: tuple[int, ...], size: int, by_rows: bool, shrinks: bool) -> tuple[int, int]:
    """The largest sub-group, and how many there are. The rest are as in `messages.SubGroups`."""
    run = group[0] if by_rows else prod(group)
    largest = size or run
    count = -(-run // largest) * (prod(group) // run)
    return min(largest, run) if shrinks else largest, count
