"""Where questions about kernels go: to the client's own analyst, or else to a server's.

A server is trusted with results, and so with footprints. But the local device is not confined, so
a server may neither hand it code nor make it run work-items that the program never launched.
"""

from functools import partial
from itertools import pairwise

from outboard.config.limits import SOURCE_BYTES
from outboard.engine.instructions import Ask, Output
from outboard.engine.member import Member
from outboard.kernels.additions import only_adds
from outboard.protocol import analysis as a
from outboard.protocol import messages as m
from outboard.work.program import Program


class OwnAnalyst:
    member = None

    def __init__(self, present: bool, output: Output) -> None:
        self.present = present
        self._output = output

    def takes(self, program: Program) -> bool:
        return self.present

    def ask(self, question: a.Question) -> None:
        self._output.instructions.append(Ask(question))


class ServerAnalyst:
    def __init__(self, members: list[Member]) -> None:
        self.member: Member | None = None
        """The server that has been asked, for as long as its session lasts."""
        self.deaths = 0
        self._servers = [each for each in members if each.remote]

    @property
    def present(self) -> bool:
        return not all(each.gone for each in self._servers)

    def takes(self, program: Program) -> bool:
        return self.present and len(program.encoded) <= SOURCE_BYTES // 2

    def ask(self, question: a.Question) -> None:
        self.member = self.member or min(self._servers, key=lambda e: (e.gone, not e.ready))
        self.member.post(partial(m.Ask, self.deaths), m.encode([question]))


def vet(question: a.Question, answer: a.Answer, program: Program) -> None:
    """Raises ProtocolError unless a server's answer fits its question."""
    match question, answer:
        case a.Analyse(macros=None), a.Wanted():
            fits = True
        case a.Analyse() | a.Summarise(), a.Analysed():
            fits = _summaries_fit(answer, program)
        case a.Prove(), a.Proof():
            fits = _accesses_fit(question, answer) and _parts_fit(question, answer.parts)
        case _:
            fits = False
    if not fits:
        raise m.ProtocolError("its analyst's answer does not fit the question")


def _summaries_fit(answer: a.Analysed, program: Program) -> bool:
    for name in answer.kernels.keys() & program.kernels.keys():
        outline, count = answer.kernels[name], len(program.kernels[name].parameters)
        if not len(outline.reads) == len(outline.writes) == count:
            return False
    return answer.parts is None or only_adds(program.recipe, answer.parts)


def _accesses_fit(launch: a.Prove, proof: a.Proof) -> bool:
    naming = m.BufferArgument | m.ImageArgument
    buffers = {each.buffer for each in launch.arguments if isinstance(each, naming)}
    accesses = [*(proof.whole or ()), *[each for part in proof.parts for each in part.accesses]]
    return all(
        access.buffer in buffers
        and len(region) % 2 == 0
        and all(low < high for low, high in pairwise((-1, *region)))
        for access in accesses
        for region in (access.reads, access.writes, access.sure)
    )


def _parts_fit(launch: a.Prove, parts: tuple[a.Part, ...]) -> bool:
    """Whether they are the launch's whole work-groups, cut along one dimension."""
    offset = launch.offset or (0,) * len(launch.size)

    def tile(axis: int) -> bool:
        start, size = list(offset), list(launch.size)
        for part in parts:
            size[axis] = length = sum(part.size[axis : axis + 1])
            if (part.offset, part.size) != (tuple(start), tuple(size)) or length <= 0:
                return False
            if launch.group and length % launch.group[axis]:
                return False
            start[axis] += length
        return start[axis] == offset[axis] + launch.size[axis]

    return not parts or (
        len(parts) <= len(launch.shares or ()) and any(map(tile, range(len(offset))))
    )
