"""Kernels that may rely on a GPU's lock-step execution are told from those that do not."""

import pytest

from tests.kernels.asking import analyse, kernel

HEAD = """
#define SYNC barrier(CLK_LOCAL_MEM_FENCE)
typedef volatile int shared;
void sync(void) { SYNC; }
int own(void) { return get_local_id(0); }
int sign_of(int x) { if (x < 0) return -1; return 1; }
void add(volatile local int *p, int k) { p[k] += p[k + 1]; }
"""


def lockstep(body):
    return analyse(HEAD + kernel("local int t[64];" + body)).kernels["k"].lockstep


@pytest.mark.parametrize(
    "body",
    [
        "volatile local int v[64]; v[i] = 1;",
        "local shared *p = t; a[i] = *p;",
        "add(t, i);",
        "if (i < n) SYNC;",
        "if (i >= n) return; SYNC;",
        "if (own()) sync();",
        "if (sign_of(i - 4) > 0) SYNC;",
        "for (int k = i; k < n; k += 64) SYNC;",
        "for (int k = 0; k < n; k++) { SYNC; if (b[i + k]) break; }",
        "for (int k = 0; k < n; k++) { SYNC; if (b[i + k]) return; }",
        "int m = 0; if (i) m = 2; while (m--) SYNC;",
        "int m[1]; m[0] = i; if (m[0]) SYNC;",
        "int m, *p = &m; *p = i; if (m) SYNC;",
        "switch (i) { case 0: SYNC; }",
        "if (atomic_inc(a)) SYNC;",
        "if (i) goto end; SYNC; end: ;",
    ],
)
def test_what_may_rely_on_lockstep(body):
    assert lockstep(body)


@pytest.mark.parametrize(
    "body",
    [
        "if (i >= n) return; a[i] = 1;",
        "if (i < n) t[i] = 1; sync();",
        "for (int s = get_local_size(0) / 2; s; s >>= 1) { if (own() < s) t[own()] += 1; SYNC; }",
        "if (b[get_group_id(0)] > 0.5f) return; SYNC;",
        "for (int k = i; k < n; k += 64) { if (b[k]) break; } SYNC;",
        "if (sign_of(n) > 0) SYNC;",
        "volatile local int v[4]; atomic_inc(&v[i & 3]); atomic_inc(t);",
        "if (i) goto end; a[i] = 1; end: ;",
    ],
)
def test_what_does_not(body):
    assert not lockstep(body)
