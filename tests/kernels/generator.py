"""Seeded kernels and launches, full of the things that make a split go wrong.

Each gives the same bytes in whatever order its work-items run: where two may store to one place,
they store the same value or use atomics. Whatever a work-item loads ends up in `sums`.
"""

import random
from math import prod
from typing import NamedTuple

WORDS = 4096
"""The length of each argument. Every buffer has room for a sub-buffer that begins further on."""

SHIFT = 256

OPTIONS = (
    "-D TURN=FLIP -D SECOND=y -D CROSSED=yx -D HALF(v)=(v).hi -D NARROW=uchar -D AFTER=+"
    " -D GROUP=BLOCK -D EVER=;;"
)

PREAMBLE = f"""
#define WORDS {WORDS}
#define FITS(i) ((ulong)(i) < WORDS)
#define GET(i) do {{ long at_ = (i); if (FITS(at_)) sum = sum * 31 + in[at_]; }} while (0)
#define PUT(i) do {{ long at_ = (i); if (FITS(at_)) out[at_] = at_ * 7 + 1; }} while (0)
#define ADD(i) do {{ long at_ = (i); if (FITS(at_)) atomic_add(counts + at_, 3); }} while (0)
#define BLOCK(d) get_group_id(d)
#define SWAPPED(v) v.yx
#define FLIP(v) (v).yx
#define REAL(z) (z).x
#define RE REAL
#define ORDER FLIP
#define SAME(e) e
#define ALSO SAME
#define PASTE(a, b) a##b
#define APPLY(f, e) f(e)
#define PICK(v, lanes) (v).lanes
#define DOT .
#define INFIX(a, op, b) ((a) op (b))
#define CAST(type, e) ((type)(e))
#define LOOP(start, test, step) for (start; test; step)
typedef enum {{ BACK = -3, FORTH = 5 }} Way;
typedef struct {{ uchar tag; uint key; ushort pair[2]; uint rest; }} Record;
typedef struct {{ int skip; int2 step; }} Layout;
size_t block_start(void) {{ return BLOCK(0) * get_local_size(0); }}
int folded(int i, int n) {{ if (i < 0) return -i; if (i >= n) return 2 * n - i - 1; return i; }}
int first_odd(global const uint *p, int i) {{
    for (int k = 0; k < 3; k++) if (p[i + k] & 1) return k;
    return 3;
}}
uchar narrowed(int i) {{ return i; }}
int widened(char c) {{ return c; }}
int2 filled(bool b) {{ return b; }}
int first(int2 v) {{ return v.x; }}
int2 pair(int a, int b) {{ return (int2)(a, b); }}
void bump(int *i) {{ *i += 5; }}
void put_at(global uint p[], int i) {{ p[i] = 11; }}
"""

TRAPS = {
    "wrap": [
        "PUT((uchar)(id + n));",
        "ADD((uchar)(id * {small}));",
        "PUT((uint)id - m + {small});",
        "if ((uint)id - m < {medium}) PUT(id); else GET(id + 1);",
        "GET((ushort)(id - {medium}) / 32); PUT((char)id + 128);",
        "ADD((uint)id * 0x40000000u + (uint)id / 4);",
        "for (uchar k = 250 + id % 4; k != 2; k++) GET(id + k);",
    ],
    "mul24": [
        "PUT(mad24(id, {small}, n));",
        "ADD(mul24((uint)id + 0x1000000u, 2u) % 64);",
        "PUT(mul24((uint)id << 20, 1u) >> 20);",
    ],
    "lanes": [
        "if (id % 2) ((global uint2 *)out)[id / 2].y = id; else GET(id);",
        "((global uint4 *)out)[id].{lanes} = id;",
        "((global uint3 *)out)[id].z = id; sum += ((global const uint4 *)in)[id].y;",
        "int2 p = (int2)(id, {small}); p = SWAPPED(p); PUT(p.x + 2 * p.y);",
        "int4 p = (int4)(id, 1, 2, n); p.wy = p.xz; p.lo += 1; GET(p.w); PUT(p.s3 * p.z);",
    ],
    "casts": [
        "((global uchar *)out)[id * {small}] = id;",
        "((global ulong *)out)[id] = ((global const ushort *)in)[id + {small}];",
        "*(global uint *)((ulong)out + 4 * id) = id;",
        "global uint *p = id < {medium} ? out : counts; p[id] = id;",
        "global uint *ps[2] = {{out, counts}}; ps[n & 1][id] = id;",
        "global uint *p = out + id; for (int k = 0; k < 3; k++, p += items) *p = k;",
    ],
    "macros": [
        "RE(((global uint2 *)out)[id]) = id;",
        "int2 p = ORDER((int2)(id, id + 1000)); PUT(p.x);",
        "int2 p = TURN(pair(id, id + 1000)); PUT(p.x); GET(p.SECOND);",
        "int2 p = (int2)(id, id + 700), q = p.CROSSED; PUT(q DOT x); GET(APPLY(RE, p));",
        "int4 p = (int4)(1, id, id + 900, 2); PUT(PICK(p, PASTE(s, 2))); GET(RE(HALF(p)));",
        "ALSO(((global uint2 *)out + id)->SECOND) = id;",
        "int2 p = (int2)(id, id + 800); ALSO(FLIP(p)) = p; PUT(p.x);",
        "PUT(PASTE(as_, int)(PASTE(as_, uchar4)(id).yxzw) / 256 AFTER (NARROW)256);",
        "int k = 0; for (EVER) {{ PUT(3 * id + k); if (++k == 3) break; }} LOOP(, k--, ) GET(k);",
        "PUT(APPLY(GROUP, 0) * PASTE(get_local_, size)(0) + get_local_id(0) + y * range.z);",
    ],
    "bools": [
        "bool odd = id & 1; int2 v = (int2)odd; PUT(id + (v.x & 1024));",
        "bool odd = id & 1; int4 v = odd; PUT(2 * id + 2 + v.z);",
        "bool odd = id & 1; long2 v; v = odd; PUT(id + (v.y & 1024));",
        "PUT(id + (filled(id & 1).x & 1024)); GET(id + 8 + first((bool)(id & 2)));",
        "bool odd = id & 1; int2 v = (int2)(id, 0) + odd; v -= odd; v *= true; PUT(v.x + 700);",
        "char2 v = (char2)true; PUT(id + 4 + v.x); int2 w = (int2)(true, false); GET(id + w.x);",
        "bool b = id * 256, f = id * 0.25f; b += 2; PUT(id + 1000 * b + 2000 * f);",
        "int2 v = (int2)(id) > {medium}, w = !v; PUT(id + (v.x & 1024) + (w.y & 2048));",
        "bool given = in; int2 v = id & 1 ? (int2)(2) : given; PUT(4 * id + 1 + v.x);",
        "bool b = id & 2; b--; int2 v = (int)b; PUT(2 * id + v.x);",
    ],
    "conversions": [
        "PUT(narrowed(id + {medium}) + id / 256 * 512); GET(widened(id) + 128);",
        "if (id - {medium} < m) PUT(id); else PUT(id + 1000);",
        "if (id - {medium} < 5ul || -1 < sizeof(int)) PUT(id); GET((id - 7) / 2u % 999);",
        "int i = id; i *= 1.5f; PUT(i); char c = id; c /= 2u; GET(c + 128);",
        "uchar c = id; c <<= 9; short s = -id; s >>= 1ul; PUT(c + id); GET(s + 400);",
        "Way w = id & 1 ? BACK : FORTH; PUT(2 * id + 3 + w); GET(id + 1 + '\\xff');",
        "switch (id - 1u) {{ case -1: PUT(2000); break; case 0x100000002: PUT(2001); }} GET(id);",
        "PUT(id + __builtin_offsetof(Record, pair[1]));",
        "uchar2 v = id; v += (uchar)200; PUT(v.y + id / 256 * 256); GET(as_char4(id + 256).y);",
        "PUT((id & 1 ? -1 : 1u) / 0x400000 + id); Layout l = {{.skip = id++}}; GET(id-- + l.skip);",
    ],
    "aliases": ["ADD(id); atomic_inc(out + id);", "ADD(id); GET(id);"],
    "atomics": ["ADD(in[id] % {medium});", "ADD(id / {medium});", "ADD({small});", "ADD(id);"],
    "data": [
        "GET(in[id] % WORDS); PUT(id);",
        "PUT(in[id] % WORDS);",
        "PUT(id * 4 + (in[id] & 3));",
        "if (in[id] & 1) PUT(id);",
        "if (in[id] & 1) out[id] = 1; else out[id] = 2; sum += out[id];",
        "if (in[id] & 2) out[id] = 1; sum += out[id];",
        "for (int k = 0; k < 4; k++) {{ if (in[id + k] % 3 == 0) break; PUT(4 * id + k); }}",
        "PUT(4 * id + first_odd(in, id));",
        "int i = id; bump(&i); PUT(i);",
        "if (id % {small} == 1) goto end; PUT(id); end: ;",
    ],
    "whole": [
        "PUT(block_start() + get_local_id(0) + y * get_global_size(0));",
        "sum += get_num_groups(0) + 100 * get_num_groups(1) + 10000 * BLOCK(1); GET(BLOCK(0));",
        "sum += get_global_offset(0) + 1000 * get_global_offset(1);",
        "for (int k = id; k < 1000 + n; k += items) {{ PUT(k); GET(k + 1); }}",
    ],
    "groups": [
        "local uint tile[64]; int l = get_local_id(1) * get_local_size(0) + get_local_id(0);"
        " tile[l] = in[id]; barrier(CLK_LOCAL_MEM_FENCE);"
        " if (l == 0) out[BLOCK(1) * get_num_groups(0) + BLOCK(0)] = tile[get_local_size(0) - 1];",
        "local uint tile[8]; size_t g = BLOCK(1) * get_num_groups(0) + BLOCK(0);"
        " event_t e = async_work_group_strided_copy(tile, in + g, 4, {small}, 0);"
        " wait_group_events(1, &e); e = async_work_group_copy(out + 4 * g, tile, 4, 0);"
        " wait_group_events(1, &e);",
    ],
    "vectors": [
        "vstore3(vload3(id, in + {small}), id, out);",
        "vstore_half(id * 1.f, id, (global half *)out); sum += vload8(id / 2, in).s7;",
        "sum += as_uint(fract(id * 0.25f, (global float *)out + id));",
    ],
    "structs": [
        "((global Record *)out)[id].pair[id & 1] = ((global const Record *)in)[id].key;",
        "global Record *r = (global Record *)out + id; r->tag = id; r->rest = r->key;",
        "Layout l = layout; l.skip += id * l.step.y; PUT(l.skip); GET(l.skip + l.step.x);",
        "put_at(out + {small}, id);",
    ],
}

_TYPES = ["int", "uint", "long", "size_t", "short", "uchar", "char", "ushort", "bool", "NARROW"]


class Case(NamedTuple):
    name: str
    trap: str
    kernel: str
    views: tuple[tuple[int, int], ...]
    """For out, in, counts and sums: the number of its buffer, and the word where it begins."""
    numbers: tuple[int, ...]
    """n, m, and the three of the layout."""
    offset: tuple[int, ...] | None
    size: tuple[int, ...]
    group: tuple[int, ...]
    shares: tuple[float, ...]


def source(cases):
    return PREAMBLE + "".join(dict.fromkeys(case.kernel for case in cases))


def cases(seed, *, launches=1, written=2):
    """Launches of one kernel for each trap, and of `written` kernels of random control flow.

    Consecutive seeds take the forms of each trap in turn.
    """
    draw = random.Random(seed)
    found = []
    for number, trap in enumerate([*TRAPS, *["random"] * written]):
        form = seed % len(TRAPS.get(trap, " "))
        name = f"{trap}_{seed}_{number}"
        if trap == "random":
            body = _Writer(draw).block(draw.randint(0, 3))
        else:
            body = TRAPS[trap][form].format(
                small=draw.randint(2, 4),
                medium=draw.randint(5, 90),
                lanes=draw.choice(["x", "yw", "hi", "s2"]),
            )
        kernel, group = _kernel(name, body), draw.choice([(4,), (16,), (1,), (4, 2), (8, 4)])
        found += (_launch(draw, name, trap, form, kernel, group) for _ in range(launches))
    return found


def _kernel(name, body):
    return f"""
kernel void {name}(global uint *out, global const uint *in, global uint *counts,
        global uint *sums, int n, uint m, Layout layout, int4 range) {{
    int x = get_global_id(0) - range.x, y = get_global_id(1) - range.y;
    int id = y * range.z + x, items = range.w;
    uint sum = 0;
    {body}
    sums[id] = sum;
}}
"""


def _launch(draw, name, trap, form, kernel, group):
    across = 600 if len(group) == 1 else 24
    size = tuple(g * draw.randint(max(2, across // 2 // g), across // g) for g in group)
    offset = draw.choice([None, tuple(draw.randint(1, 40) for _ in group)])
    views = [(buffer, draw.choice([0, SHIFT])) for buffer in range(4)]
    if trap == "aliases":
        views[2] = (0, SHIFT - views[0][1]) if form == 0 else views[2]
        views[1] = (0, views[1][1]) if form == 1 else views[1]
    numbers = (draw.randint(-3, 40), draw.randint(0, 40), *(draw.randint(1, 4) for _ in range(3)))
    weights = [draw.random() + 0.1 for _ in range(draw.choice([2, 2, 3, 7]))]
    shares = tuple(weight / sum(weights) for weight in weights)
    assert 6 * prod(size) <= WORDS
    return Case(name, trap, kernel, tuple(views), numbers, offset, size, group, shares)


class _Writer:
    """Random statements over small integers, which end, and never overflow a signed type."""

    def __init__(self, draw):
        self.draw = draw
        self.names = ["id", "id", "x", "y", "n", "m"]
        self.changeable = []
        self.made = 0
        self.wild = draw.random() < 0.3
        """Whether it stores anywhere, which few splits survive, or only to six words of its own."""
        self.in_loop = False

    def small(self):
        return self.draw.choice([1, 2, 3, 4, 7, 8, 16, 33])

    def value(self, depth=2):
        pick = self.draw.choice
        if depth == 0:
            return pick([*self.names, *self.names[-2:], str(self.small())])
        a, b, c = self.value(depth - 1), self.value(self.draw.randrange(depth)), self.small()
        if self.draw.random() < 0.25:
            return self.disguised(a, b)
        return pick([
            a, f"({a} + {b})", f"({a} + {b})", f"({a} - {b})", f"({a} * {c})", f"({a} / {c})",
            f"({a} % {c})", f"({a} / -{c})", f"({a} >> {c % 4})", f"({a} & {c - 1})",
            f"({a} & -{c})", f"({a} | {c})", f"({a} ^ {b})", f"(({pick(_TYPES)}){a})", f"(~{a})",
            f"min((long){a}, (long){b})", f"clamp((short){a}, (short)0, (short){9 * c})",
            f"abs((short){a})", f"folded((short){a}, {c})", f"({self.test(0)} ? {a} : {b})",
            f"(in[id] % {c})", f"convert_uchar_sat((short){a})", f"(!{a} + {b})",
            pick(["get_local_id(0)", "get_group_id(0)", "get_global_id(0)", "get_group_id(1)"]),
        ])  # fmt: skip

    def disguised(self, a, b):
        """A value that passes through macros, vectors, or conversions that are not written."""
        pick = self.draw.choice
        made = pick([f"((int2)((short){a}, (short){b}))", f"pair((short){a}, (short){b})"])
        made = pick([made, made, f"filled({a})", f"((int2)(({pick(_TYPES[4:])}){a}))"])
        turned = pick(["{}", "ORDER({})", "TURN({})", "APPLY(FLIP, {})", "PICK({}, CROSSED)"])
        lane = pick(["RE({})", "HALF({})", "({}) DOT SECOND", "PICK({}, PASTE(s, 0))", "first({})"])
        return pick([
            *[lane.format(turned.format(made))] * 4,
            f"ALSO({a})", f"INFIX({a}, {pick(['AFTER', '-', '<', 'PASTE(=, =)'])}, {b})",
            f"CAST({pick(_TYPES)}, {a})", f"narrowed({a})", f"widened({a})",
            f"PASTE(as_, ushort)((short){a})", f"({self.test(0)} ? (char){a} : (ushort){b})",
        ])  # fmt: skip

    def test(self, depth=1):
        pick = self.draw.choice
        if depth and self.draw.random() < 0.3:
            return f"{pick(['', '!'])}({self.test(0)} {pick(['&&', '||'])} {self.test(depth - 1)})"
        return f"({self.value(depth)} {pick(['<', '<=', '>', '>=', '==', '!='])} {self.value(0)})"

    def block(self, depth):
        outer = self.names[:], self.changeable[:]
        text = " ".join(self.statement(depth) for _ in range(self.draw.randint(1, 2 + depth // 2)))
        last = self.statement(0, "touch")
        self.names, self.changeable = outer
        return f"{{ {text} {last} }}\n"

    def fresh(self):
        self.made += 1
        return f"v{self.made}"

    def statement(self, depth, kind=None):
        pick = self.draw.choice
        kinds = ["touch", "declare", "change", "leave"] + ["if", "loop", "loop", "switch"] * (
            depth > 0
        )
        match kind or pick(kinds):
            case "declare":
                name, value = self.fresh(), self.value()
                self.names.append(name)
                self.changeable.append(name)
                type_ = pick(["uint", "size_t", "short", "uchar", "ushort", "bool"])
                return f"{type_} {name} = {value};"
            case "change" if self.changeable:
                change = pick([f"+= {self.small()}", "-= n", f"= {self.value(1)}", "++", "/= 2"])
                return f"{pick(self.changeable)} {change};"
            case "leave":
                jump = pick(
                    ["break;", "continue;"] * self.in_loop + ["{ sums[id] = sum; return; }"]
                )
                return f"if {self.test(0)} {jump}"
            case "if":
                otherwise = pick(["", f"else {self.block(depth - 1)}"])
                return f"if ({self.test()}) {self.block(depth - 1)} {otherwise}"
            case "switch":
                a, b, c = (self.block(0) + pick(["", "break;"]) for _ in range(3))
                arms = f"case 0: {a} {pick(['default', 'case 3'])}: {b} case 1: case 2: {c}"
                return f"switch ({self.value(1)} % 4) {{ {arms} }}"
            case "loop":
                return self.loop(depth)
        own = f"id * 6 + {pick(['(' + self.value(1) + ') % 6u', str(self.draw.randrange(6))])}"
        return pick([f"GET({self.value()});", f"PUT({self.value() if self.wild else own});"])

    def loop(self, depth):
        k, start = self.fresh(), f"(short){self.value(1)}"
        trips = self.draw.choice(["3", "(n & 3)", "(x % 5)", "(int)(in[id] % 4)", "min(y, 4)"])
        outer, self.in_loop = self.in_loop, True
        self.names.append(k)
        body = self.block(depth - 1)
        self.in_loop = outer
        return f"int {k} = {start}, {k}_0 = {k}; " + self.draw.choice([
            f"for (; {k} < {k}_0 + {trips}; {k}++) {body}",
            f"for ({k} = 0; {k} != {trips}; ++{k}) {body}",
            f"for ({k} = {trips}; {k} >= 0; {k} -= 2) {body}",
            f"for ({k} = 1; {k} <= {trips}; {k} *= 2) {body}",
            f"while ({k}++ < {k}_0 + {trips}) {body}",
            f"do {body} while (({k} += 3) < {k}_0 + 2 * {trips});",
            f"LOOP(, {k} < {k}_0 + {trips}, {k}++) {body}",
            f"for (EVER) {{ if (--{k} < {k}_0 - {trips}) break; {body} }}",
        ])  # fmt: skip
