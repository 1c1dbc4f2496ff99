"""Programs that members may compile to different code, and when one may leave a lost member.

Two forms of a program may lay out their private data differently. So each byte that the new form
could meet must be one that the host has written or read, or that a replay makes anew.
"""

from outboard.coherence.lineage import Known, Lineage, sliced
from outboard.engine.analysis import Analysis
from outboard.engine.builds import Builds
from outboard.engine.directory import Directory
from outboard.engine.member import Member
from outboard.work.program import Program
from outboard.work.promise import same_compiler


class Ties:
    def __init__(
        self, directory: Directory, lineage: Lineage, builds: Builds, analysis: Analysis
    ) -> None:
        self._directory = directory
        self._lineage = lineage
        self._builds = builds
        self._analysis = analysis

    def _tied(self, member: Member) -> list[Program]:
        members = self._directory.members
        if len(members) == 1 or same_compiler([each.description for each in members]):
            return []
        return [
            program
            for program in self._builds
            if program.last == member.index
            and (program.pinned or not self._analysis.checked(program))
            and program.usage.may_differ
        ]

    def forbid_checkpoints(self) -> bool:
        """A checkpoint would tie such a program to its server. If in doubt, ask the analyst."""
        tied = [
            each
            for server in self._directory.members
            if server.remote
            for each in self._tied(server)
        ]
        for program in tied:
            self._analysis.check(program)
        return bool(tied)

    def may_leave(self, member: Member) -> bool:
        if not self._tied(member):
            return True
        if self._lineage.checks:
            return False
        log = sliced(self._lineage.log, self._directory.buffers)
        known = [each for each in log if isinstance(each, Known) and not each.blob.seen]
        remade = {each.blob for each in known if each.made or each.blob.waiters is not None}
        return all(each.blob in remade for each in known)

    def leave(self, member: Member) -> bool:
        """Its session is over. False if its programs must wait for it."""
        if not self.may_leave(member):
            for program in self._tied(member):
                program.pinned = True
            return False
        for program in self._builds:
            if program.last == member.index and (program.pinned or program.usage.may_differ):
                program.last = None
        return True
