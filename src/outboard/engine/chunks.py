"""Dealing out a long launch in chunks, from both ends of its range.

No prediction has to be right: a member that turns out slow, or whose link sags, simply comes back
for fewer chunks. The first member eats from the front and the others from the back, so each of two
members ends with one unbroken region.
"""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

from outboard.protocol.analysis import Proof

if TYPE_CHECKING:
    from outboard.engine.launch import Launching
    from outboard.engine.member import Member
    from outboard.engine.task import Run


class Dealer:
    def __init__(self, launch: Launching, proof: Proof, members: list[Member]) -> None:
        self.launch = launch
        self._proof = proof
        self._left = deque(proof.parts)
        self._busy = dict.fromkeys(members, 0)
        self._front = members[0]
        launch.dealer = self
        launch.pending += 1  # It must not end between two chunks.

    def deal(self) -> bool:
        """Keep each member fed. True once the last chunk has gone out."""
        launch, left = self.launch, self._left
        for member in self._busy:
            # A second chunk hides the link's delay, but near the end it would unbalance members.
            while left and self._busy[member] < (2 if len(left) > 2 * len(self._busy) else 1):
                part = left.popleft() if member is self._front else left.pop()
                launch.run_part(member, [part], self._proof)
                member.bulky = True
                self._busy[member] += 1
        if left:
            return False
        launch.pending -= 1
        # Only now, so that the inputs fetched for its chunks stand before it in the lineage.
        launch.engine.transfers.note(launch)
        launch.fetch_ahead()
        return True

    def abort(self) -> None:
        """Stop dealing, and leave the buffers and the lineage as if the launch had gone whole."""
        launch = self.launch
        launch.engine.backlog.popleft()
        launch.engine.transfers.claim(self._front, launch.effects)
        launch.engine.transfers.note(launch)
        launch.pending -= 1

    def ran(self, run: Run) -> None:
        self._busy[run.member] -= 1
