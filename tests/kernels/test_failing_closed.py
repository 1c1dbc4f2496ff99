"""Macros cannot change what a proof sees, and what is not recognised is taken to be anything."""

import pytest

from tests.kernels.asking import EVERYTHING, analyse, kernel, prove, words

MACROS = """
#define REAL(z) (z).x
#define RE REAL
#define SWAP(v) (v).yx
#define ORDER SWAP
#define JOIN(a, b) a##b
#define APPLY(f, x) f(x)
struct S { int head[16]; int body[4]; };
"""


def written(body, options=""):
    access = prove(MACROS + kernel(body), options=options).whole[0]
    return access.writes, access.sure


@pytest.mark.parametrize(
    "store",
    ["RE(v[i])", "APPLY(RE, v[i])", "v[i].JOIN(s, 0)", "v[i].LANE", "(v + i)->LANE", "ORDER(v[i])"],
)
def test_a_store_to_lanes_is_a_store_whatever_names_them(store):
    body = f"global int2 *v = (global int2 *)a; {store} = i;"
    assert written(body, "-DLANE=x") == (words(0, 128), ())


@pytest.mark.parametrize(
    ("body", "start"),
    [
        ("int2 p = (int2)(i, i + 100); p = ORDER(p); a[p.x] = 1;", 100),
        ("int2 p = (int2)(i, i + 100); a[RE(APPLY(ORDER, p))] = 1;", 100),
        ("int2 p = ((int2)(i, i + 100)).yx; a[p.x] = 1;", 100),
        ("int4 p = (int4)(1, 2, i + 7, 3); a[p.hi.even] = 1;", 7),
        ("int3 p = (int3)(1, i + 7, 2); a[p.lo.g] = 1;", 7),
        ("a[i + __builtin_offsetof(struct S, body[2])] = 1;", 72),
        ("a[JOIN(as_, uint)(i + 5)] = 1;", 5),
        ("int2 v = (uchar)(i + 258); a[v.y] = 1;", 2),
        ('int k = 0; _Pragma("unroll") for (; k < 1;) a[i + ++k] = 1;', 1),
    ],
)
def test_exact_places_behind_macros(body, start):
    assert written(body) == (words(start, start + 64),) * 2


def test_a_swizzle_that_cannot_be_told_from_a_cast_is_unknown():
    assert written("int2 p = ORDER((int2)(i, i + 100)); a[p.x] = 1;") == (EVERYTHING, ())


@pytest.mark.parametrize("widening", ["m = (int2)odd", "m = odd", "m = (int2)(0) - odd"])
def test_a_bool_may_fill_a_vector_with_minus_one(widening):
    body = f"bool odd = i & 1; int2 {widening}; a[i + (m.x & 64)] = 1;"
    assert written(body) == (words(0, 128), ())


@pytest.mark.parametrize(
    "body",
    [
        "a[__builtin_offsetof(struct S, body[n])] = 1;",
        "a[__builtin_convertvector((float2)(i), int2).x] = 1;",
        "a[as_char4(i).y * 4096 + as_int((char4)(i))] = 1;",
        "a[n ?: i] = 1;",
        "a[__builtin_choose_expr(0, 0, i)] = 1;",
        "a[_Generic(i, int: i + 1)] = 1;",
        "typedef int V __attribute__((vector_size(8))); ((global V *)a)[i][0] = 1;",
        "b[a - b + i] = 1;",
        "union { global int *p; ulong n; } u = {a}; u.p[i] = 1;",
    ],
)
def test_what_is_not_recognised_may_write_anywhere(body):
    assert written(body) == (EVERYTHING, ())


@pytest.mark.parametrize(
    ("parameter", "store"),
    [
        ("global const int *a", "((global int *)a)[i] = 1;"),
        ("global const int *restrict a", "atomic_inc((global int *)a);"),
        ("constant int *a", "((global int *)(size_t)a)[i] = 1;"),
        ("constant int *a", "goto end; end: ;"),
    ],
)
def test_a_store_counts_whatever_the_parameter_promises(parameter, store):
    assert analyse(kernel(store, parameter)).kernels["k"].writes == (True,)
