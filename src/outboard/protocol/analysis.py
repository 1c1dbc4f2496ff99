"""What the engine asks the analyst, the process that reads kernels, and what it hears back.

Each question gets exactly one answer, in order.
"""

import msgspec

from outboard.protocol.messages import Argument, Range, Recipe, Region, Value

APPEND_BYTES = 1 << 30
"""An `Append` holds while `stride * b` is less. Past that, a kernel's arithmetic may wrap."""


class Counter(Value):
    """An integer at a fixed place behind a parameter, which a kernel only raises, atomically."""

    parameter: int
    offset: int
    size: int


class Append(Value):
    """A store whose place follows from the value that an atomic found in a counter.

    A launch that takes the counter from `a` to `b` makes it only in the parameter's bytes from
    `start + stride * a` up to `end + stride * b`. A store at a fixed place has no counter.
    """

    parameter: int
    start: int
    end: int
    stride: int = 0
    counter: Counter | None = None


class Outline(Value):
    """What holds for a kernel whatever its arguments are."""

    reads: tuple[bool, ...]
    writes: tuple[bool, ...]
    """For each parameter, whether the kernel may read, or write, through it."""
    deciding: tuple[int, ...]
    """The value parameters that reach an index or a condition."""
    sees_group: bool
    """Whether its results could depend on the size of its work-groups."""
    needs_whole: bool
    """Whether a part must run from `Analysed.parts`, with `Proof.extra` after its arguments."""
    obstacle: str
    """Why no launch of it can be split, with the source line; or empty."""
    lockstep: bool = True
    """Whether it may rely on a group's work-items running in lock-step: it uses `volatile local`
    memory, or has a barrier that some of them may not reach. Assume so of a kernel with no outline.
    """
    counters: tuple[Counter, ...] = ()
    appends: tuple[Append, ...] = ()
    """If these two name a parameter, they hold every store that goes through it."""
    steering: tuple[int, ...] | None = None
    """The value parameters that its addresses, loops and barriers depend on; None if data does.

    Two launches that agree on these, and on their ranges, make the same accesses and both end.
    """


class Access(Value):
    """What some work-items may do to one buffer, through all the arguments that name it."""

    buffer: int
    reads: Region
    """At least all that they may read."""
    writes: Region
    """At least all that they may write. Parts of one launch never share a byte of this."""
    sure: Region
    """At most what they are certain to write."""


class Part(Value):
    """A range of work-groups, ready to launch."""

    offset: Range
    size: Range
    accesses: tuple[Access, ...]


class Analyse(Value, tag=0):
    program: int
    recipe: Recipe
    macros: list[dict[str, int | None]] | None
    """Each member's values for the names in `Wanted`; None when asking for the first time."""
    address_bits: tuple[int, ...] = (64,)
    """The widths of the members' `size_t`. If they differ, the program is not portable."""
    kernels: tuple[str, ...] | None = None
    """The kernels to summarise now; None for all."""


class Summarise(Value, tag=6):
    """Ask for more kernels of a program that has been analysed. Answered by `Analysed`."""

    program: int
    kernels: tuple[str, ...]


class Prove(Value, tag=1):
    program: int
    kernel: str
    arguments: tuple[Argument, ...]
    """Arguments with equal `buffer` numbers share bytes. The numbers mean nothing else."""
    offset: Range | None
    size: Range
    group: Range | None
    """None only if the kernel cannot see its group; then any work-item may begin a part."""
    shares: tuple[float, ...] | None
    """The wanted parts, as shares of the range that sum to 1. Empty asks for no parts, and None
    for `work` alone, which is quick."""


class Discard(Value, tag=2):
    """Forget a program. The one question that has no answer."""

    program: int


class Wanted(Value, tag=3):
    """The source's conditionals name macros that each member defines for itself."""

    names: tuple[str, ...]


class Analysed(Value, tag=4):
    kernels: dict[str, Outline]
    """A kernel that was asked for, and is missing here, has no summary."""
    parts: Recipe | None = None
    """The program, rewritten so that a part's work-item functions describe the whole launch.
    It comes with each answer in which a kernel needs it, and is always the same."""
    portable: bool = False
    """Whether it is known to be the same code on every member. If not, it must stay on one."""
    obstacle: str = ""
    """Why the missing kernels have no summary, if that is known."""


class Proof(Value, tag=5):
    whole: tuple[Access, ...] | None
    """What the launch does when it runs whole; None if that is unknown."""
    parts: tuple[Part, ...] = ()
    """Consecutive, along one dimension: one for each share, or fewer if there are fewer
    groups than shares. Empty if no split is proven safe. Neighbours may be joined."""
    extra: tuple[bytes, ...] = ()
    """Arguments that describe the whole range, for a kernel that `needs_whole`."""
    obstacle: str = ""
    work: dict[str, float] = {}
    """Operations that one work-item runs, by kind, with loop counts where arguments fix them."""


Question = Analyse | Summarise | Prove | Discard
Answer = Wanted | Analysed | Proof

decode_questions = msgspec.msgpack.Decoder(list[Question]).decode
decode_answers = msgspec.msgpack.Decoder(list[Answer]).decode
