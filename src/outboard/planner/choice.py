"""Which planner a policy has."""

from outboard.planner.fixed import FixedPlanner
from outboard.planner.interface import Planner, PoolView


def planner_for(policy: str, pool: PoolView) -> Planner:
    if policy in ("auto", "energy") and len(pool.members) > 1:
        from outboard.planner.auto import Auto  # A sole member never pays for the import.

        return Auto(pool)
    return FixedPlanner(pool, policy)
