"""What a client and a member say to each other: device commands, not API calls.

The client picks every id. A member runs commands strictly in the order sent and numbers them from
1, so a reply names a command by its number. A `bytes | None` field that is None stands for the
frame's payload.
"""

from typing import Literal

import msgspec

VERSION = 2

Region = tuple[int, ...]
"""Rising bounds of half-open byte intervals; see `coherence.region`."""

Box = tuple[int, int, int]
"""Where a rectangle lies in a buffer: offset, row pitch, slice pitch."""

Shape = tuple[int, int, int]
"""A rectangle's size: bytes in a row, rows, slices."""

Range = tuple[int, ...]
"""One number for each dimension of a launch."""


class Value(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Plain data that travels as a MessagePack array."""


# Devices and programs

NVIDIA = 0x10DE
"""Its devices' `VENDOR_ID`."""


class Description(Value):
    """A device, as its driver describes it."""

    info: dict[str, int | str | list[int]]
    """Answers to clGetDeviceInfo, by name without `CL_DEVICE_`; `DRIVER_VERSION` too."""
    formats: list[tuple[int, int, int, int]]
    """Image formats: image type, access (one `CL_MEM_*` flag), channel order, channel type."""
    others: tuple[int, ...] = ()
    """With a server's best device: the numbers by which a hello asks for its other ones."""
    extra: dict[int, bytes] = {}
    """Its answers to the queries that extensions add, by code, as the driver gave them."""


class Unit(Value):
    """One source, with all that compiling it needs."""

    source: bytes
    options: str
    """Compiler options, with no `-I`."""
    headers: dict[str, bytes] = {}
    """Files that it may include, by relative path with no `..`."""


class Recipe(Value):
    """How to make a program on any member. Its encoding is the body of a program binary."""

    units: tuple[Unit, ...]
    stage: Literal["build", "compile", "library", "link"] = "build"
    """`build` and `compile` take one unit. The others compile each unit, then link them."""
    link_options: str = ""


class Parameter(Value):
    name: str
    type_name: str
    kind: Literal["value", "buffer", "local", "image", "sampler"]
    address: int
    access: int
    qualifiers: int
    size: int
    """The size that a `value` must have, or 0 where the driver takes any."""


class SubGroups(Value):
    """How a member divides a kernel's work-groups into sub-groups."""

    size: int
    """The most work-items in one; 0 if it is a whole row of the work-group, however long."""
    by_rows: bool
    """Whether each row of the work-group begins a new one."""
    shrinks: bool
    """Whether a work-group that is too small to fill one is said to have a smaller one."""
    fixed: dict[int, int]
    """Answers that do not depend on the work-group, by query."""


class Signature(Value):
    name: str
    parameters: tuple[Parameter, ...]
    attributes: str
    group_limit: int
    group_multiple: int
    required_group: tuple[int, int, int]
    local_memory: int
    private_memory: int
    sub_groups: SubGroups | None = None

    def largest_group(self, device: Description) -> int:
        """NVIDIA's driver says 256 for every kernel but runs more, and programs count on that."""
        most = device.info.get("MAX_WORK_GROUP_SIZE")
        if device.info.get("VENDOR_ID") == NVIDIA and isinstance(most, int):
            return most
        return self.group_limit


# A launch's arguments


class BufferArgument(Value, tag=0):
    """Bytes `start` to `end` of a buffer: all of it, or a sub-buffer."""

    buffer: int
    start: int
    end: int


class ImageArgument(Value, tag=1):
    """An image whose pixels are bytes `start` to `end` of a buffer, tightly packed."""

    buffer: int
    start: int
    end: int
    image_type: int
    order: int
    channel_type: int
    extent: tuple[int, int, int]
    """Pixels, as clEnqueueReadImage's `region` would name the whole image."""
    row_pitch: int = 0
    """Only for a 2D image over a buffer, if its rows are not tightly packed after all."""


class SamplerArgument(Value, tag=2):
    normalized: bool
    addressing: int
    filter: int


Argument = bytes | int | BufferArgument | ImageArgument | SamplerArgument | None
"""`bytes` is a value, `int` a size of local memory, and None a NULL buffer."""


# Commands


class Allocate(Value, tag=0):
    """Make a buffer that reads as zeros."""

    buffer: int
    size: int


class Free(Value, tag=1):
    buffer: int


class Write(Value, tag=2):
    buffer: int
    region: Region
    data: bytes | None
    """The region's bytes, end to end."""


class Read(Value, tag=3):
    """Answered by `Data`: in the frame's room if the frame has one and this is its last command."""

    buffer: int
    region: Region


class Copy(Value, tag=4):
    source: int
    target: int
    source_box: Box
    target_box: Box
    shape: Shape


class Fill(Value, tag=5):
    buffer: int
    start: int
    end: int
    pattern: bytes


class Build(Value, tag=6):
    """Answered by `Built`, whether or not it compiles."""

    program: int
    recipe: bytes | None
    """An encoded `Recipe`."""


class Forget(Value, tag=7):
    program: int


class Launch(Value, tag=8):
    program: int
    kernel: str
    arguments: tuple[Argument, ...]
    offset: Range | None
    size: Range
    group: Range | None


class Probe(Value, tag=9):
    """Ask what the compiler makes of these macros. Answered by `Macros`."""

    names: tuple[str, ...]
    options: str


class Step(Value, tag=10):
    """Run these commands, and keep them in a slot for `Repeat`. Each has a number of its own."""

    slot: int
    commands: tuple[Launch | Copy, ...]


class Repeat(Value, tag=11):
    """Run a slot's commands again, as they last ran but for these changes."""

    slot: int
    buffers: dict[int, int] = {}
    """By role: a buffer's place in the order in which the step first names each."""
    values: dict[int, bytes] = {}
    """By place among all the step's value arguments."""
    timed: bool = False
    """Whether each launch must be timed. Otherwise a quick one may be given an earlier time."""


class Ask(Value, tag=15):
    """Pass a list of `analysis.Question` to the member's analyst. It ends without waiting."""

    deaths: int
    """How many of the session's analysts the client knows to have died. If more have, the
    questions are dropped."""
    questions: bytes | None


class Save(Value, tag=12):
    """Copy the session's state to a place that outlives its worker, before any later command runs.

    A worker that cannot do so, or cannot `Restore`, ends as if it had crashed.
    """

    snapshot: int
    """Below `SNAPSHOTS`. It replaces the last one of this number."""
    changed: tuple[int, ...] | None
    """The buffers that may differ from the latest snapshot. None saves all, and drops the rest."""


class Restore(Value, tag=13):
    """Go back to a snapshot. Its `Done` comes in a frame of its own."""

    snapshot: int
    number: int
    """Its own, which a new worker could not know."""


Command = (Allocate | Free | Write | Read | Copy | Fill | Build | Forget | Launch | Probe) | (
    Save | Restore | Ask
)
Request = Command | Step | Repeat


# Replies. Each comes before the `Done` that covers its command.


class Done(Value, tag=16):
    """Every command up to number `count` has ended."""

    count: int
    nanoseconds: list[int]
    """Device time of each Launch, Copy and Fill newly covered, in order; 0 if it failed."""


class Data(Value, tag=17):
    """The answer to the oldest unanswered Read. A Read that fails is answered too, with zeros."""

    data: bytes | None


class Built(Value, tag=18):
    program: int
    status: int
    """0, or the driver's error code."""
    log: str
    kernels: tuple[Signature, ...] = ()
    stateful: bool = False
    """Whether it has program-scope variables, which tie it to one member."""
    variable_bytes: int = 0
    prints: bool = True
    """Whether its kernels may call `printf`."""
    again_seconds: float = 0
    """About how long another worker would take to build it."""


class Macros(Value, tag=19):
    values: dict[str, int | None] | None
    """None for a macro that is not defined; None altogether if the member cannot tell."""


class Printed(Value, tag=20):
    number: int
    text: bytes


class Failed(Value, tag=21):
    """Command `number` failed with an OpenCL error code. The member goes on."""

    number: int
    status: int
    reason: str


class Exhausted(Value, tag=32):
    """The `Failed` that follows is for want of memory."""

    wanted: int
    """The sizes of the buffers that the session would have held, together."""


class Delayed(Value, tag=40):
    """The commands that the next `Done` covers waited this long for the device to begin them."""

    nanoseconds: int


class Answers(Value, tag=41):
    """A list of `analysis.Answer`, at any time after its `Ask`. None if the analyst has died."""

    answers: bytes | None


# Notices, about the member itself


class Ready(Value, tag=22):
    """A worker's first word. Commands may be sent before it."""

    description: Description


class Absent(Value, tag=23):
    """The courier has not reached its server yet, and keeps trying."""

    reason: str


class Lost(Value, tag=24):
    """The last word on a channel: the session is over, and all that it held is gone."""

    reason: str
    """One line for the user: the cause and the next step."""
    cause: Literal["link", "crash", "refused"]
    """`crash`: the worker died or was killed. `refused`: trying again will not help."""


class Link(Value, tag=25):
    """The courier's latest view of its link."""

    up: float
    down: float
    """Bytes a second on the wire, or 0 before there is evidence."""
    round_trip: float
    sent: int
    received: int
    """Totals on the wire."""
    plain_sent: int
    plain_received: int
    """What those bytes stood for, before coding."""


class Stalled(Value, tag=26):
    """The server has gone silent. Its session may be intact, and the courier keeps trying."""

    reason: str


class Resumed(Value, tag=27):
    """A server that had stalled has been heard again, and nothing was lost."""


Notice = Ready | Absent | Lost | Stalled | Resumed
Reply = (
    Done
    | Data
    | Built
    | Macros
    | Printed
    | Failed
    | Exhausted
    | Delayed
    | (Answers | Link | Notice)
)

encode = msgspec.msgpack.Encoder().encode
decode_commands = msgspec.msgpack.Decoder(list[Request]).decode
decode_replies = msgspec.msgpack.Decoder(list[Reply]).decode
decode_recipe = msgspec.msgpack.Decoder(Recipe).decode


class ProtocolError(Exception):
    """The peer broke the protocol, or passed a stated limit."""
