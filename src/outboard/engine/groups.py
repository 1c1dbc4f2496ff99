"""A work-group size for a launch that names none. Each member would otherwise choose its own."""

from msgspec.structs import replace

from outboard.protocol import messages as m
from outboard.work.commands import Command, Form

_GROUP_ITEMS = 256
_FORMS_KEPT = 1024


class Groups:
    def __init__(self) -> None:
        self._builds = -1
        self._latest: dict[Form, tuple[Command, Command]] = {}
        """For each form, the latest launch as it was given and as it will run."""

    def choose(self, launch: Command, builds: int) -> Command:
        """`builds` changes whenever another member's limits have become known."""
        if builds != self._builds or len(self._latest) > _FORMS_KEPT:
            self._builds, self._latest = builds, {}
        given, grouped = self._latest.get(launch.form, (None, None))
        if given is not launch or grouped is None:
            form = grouped.form if grouped else _grouped(launch.form)
            grouped = Command(form, launch.buffers, launch.values)
            self._latest[launch.form] = launch, grouped
        return grouped


def _grouped(form: Form) -> Form:
    kernel, launch = form.launch
    signatures = kernel.signatures.values()
    required = next((s.required_group for s in signatures if any(s.required_group)), None)
    most = min([_GROUP_ITEMS, *[signature.group_limit for signature in signatures]])
    group = required[: len(launch.size)] if required else _dividing(launch.size, most)
    return Form(kernel, replace(launch, group=group))


def _dividing(size: m.Range, items: int) -> m.Range:
    group = []
    for dimension, length in enumerate(size):
        # Devices that take 256 items in a group take only 64 along the third dimension.
        most = min(items, length, 64 if dimension == 2 else items)
        divisors = [n for n in range(1, most + 1) if length % n == 0]
        group.append(max([n for n in divisors if n % 16 == 0] or divisors))
        items //= group[-1]
    return tuple(group)
