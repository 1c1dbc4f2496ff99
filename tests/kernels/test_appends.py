"""A store is an append only where the counter's values bound it."""

import pytest

from outboard.protocol.analysis import Append, Counter
from tests.kernels.asking import analyse, kernel

COUNT = Counter(1, 0, 4)


def outline(body):
    return analyse("int next(global int *p) { return atomic_inc(p); }" + kernel(body)).kernels["k"]


@pytest.mark.parametrize(
    ("body", "appends"),
    [
        ("a[next(b)] = i;", [Append(0, 0, 0, 4, COUNT)]),
        ("uint t = atom_inc(b); if (t < n) a[2 * t + 3] = i;", [Append(0, 12, 8, 8, COUNT)]),
        ("vstore4(i, next(b), a);", [Append(0, 0, 0, 16, COUNT)]),
        ("for (; n; n--) a[next(b) << 1] = i;", [Append(0, 0, -4, 8, COUNT)]),
        ("a[atomic_add(b, 2) + 1] = i; a[0] = 1;", [Append(0, 4, 0, 4, COUNT), Append(0, 0, 4)]),
    ],
)
def test_appends(body, appends):
    assert (outline(body).counters, outline(body).appends) == ((COUNT,), tuple(appends))


@pytest.mark.parametrize(
    "body",
    [
        "a[next(b)] = i; a[i] = 0;",
        "a[(uchar)next(b)] = i;",
        "a[next(b) % n] = i;",
        "a[100 - next(b)] = i;",
        "a[next(b) + 0xffffffffu] = i;",
        "a[next(b) + next(b)] = i;",
        "a[next(b + i)] = i;",
        "a[atomic_add(b, n)] = i;",
        "a[atomic_add(b, -1)] = i;",
        "a[atomic_dec(b)] = i;",
        "local int count; next(b); a[atomic_inc(&count)] = i;",
        "a[next(b)] = i; *(global int *)(size_t)n = 0;",
    ],
)
def test_what_is_no_append(body):
    assert outline(body).appends == ()


def test_a_counter_that_may_be_set_is_none():
    assert outline("a[next(b)] = i; b[n] = 0;").counters == ()
