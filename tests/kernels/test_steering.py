"""Which values decide where a kernel reads and writes, and whether it ends."""

import pytest

from tests.kernels.asking import analyse, kernel

PARAMETERS = "global int *a, global int *b, int n, int m, local int *shared"
REDUCTION = """
int me = get_local_id(0); shared[me] = a[i];
for (int s = n; s > 0; s >>= 1) { barrier(1); if (me < s) shared[me] += shared[me + s]; }
"""


def steering(body):
    return analyse(kernel(body, PARAMETERS)).kernels["k"].steering


@pytest.mark.parametrize(
    ("body", "parameters"),
    [
        ("a[i] = b[i] * n + m;", ()),
        ("a[i + n] = m;", (2,)),
        ("if (i < m) a[i] = n;", (3,)),
        ("if (a[i] > n) a[i] = n;", ()),
        ("int sum = 0; for (int k = 0; k < n; k++) sum += b[k] * m; a[i] = sum;", (2,)),
        ("for (int k = m; k < 100; k *= 2) a[i]++;", (3,)),
        ("int own[4]; own[n] = 1; a[i] = own[0];", (2,)),
        ("int4 v = 0; v[m] = 1; a[i] = v.x;", (3,)),
        ("atomic_add(a, b[i]);", ()),
        (REDUCTION, (2,)),
    ],
)
def test_the_values_that_steer_are_found(body, parameters):
    assert steering(body) == parameters


@pytest.mark.parametrize(
    "body",
    [
        "a[b[i]] = 0;",
        "if (b[i]) a[i] = 0;",
        "shared[b[i]] = 0;",
        "int own[4]; own[b[i]] = 0;",
        "int own[4], more[400]; more[n] = 0; if (b[i]) own[n] = 0;",
        "int4 v = 0; v[b[i]] = 1;",
        "while (b[i]) {}",
        "if (b[i]) for (;;) {}",
        "for (int k = 0; k < n; k += b[0]) {}",
        "int at = 0; for (int k = 0; k < n; k++) { a[at] = 0; at = b[k]; }",
        "for (float x = 0; x < 1; x += 0.5f) {}",
        "if (b[i]) barrier(1);",
        "if (b[i]) return; barrier(1);",
        "a[atomic_inc(b)] = 0;",
        "again: goto again;",
    ],
)
def test_data_that_steers_is_noticed(body):
    assert steering(body) is None
