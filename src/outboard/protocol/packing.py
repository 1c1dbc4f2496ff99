"""Payloads to planes and back."""

from outboard.protocol.records import Payload


class Packer:
    filters_wanted = False

    def pack(
        self, plain: Payload, data: bytes, old: bytes | None, element: int, rate: float, warm: bool
    ) -> Payload:
        return plain


def unpack(payload: Payload, old: bytes | None, target: memoryview) -> None:
    raise NotImplementedError
