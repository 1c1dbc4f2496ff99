"""What the pooled device has promised the program, and which members keep that promise.

A program chooses its host code and its kernels from the device's answers. So each member compiles
it as those answers say, and a member that falls short of them gets nothing that could tell.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from outboard.cl import constants as cl
from outboard.cl import spirv, text
from outboard.protocol.analysis import Outline
from outboard.protocol.messages import Description, Recipe, Signature, Unit

Info = Mapping[str, Any]
"""Answers to clGetDeviceInfo, in the form of `Description.info`."""

_VERSION_MACRO = "__OPENCL_VERSION__"

# These are compiled on first use, which most programs never reach.
_FEATURE = rb"\b(?:cl(?:es)?_|__opencl_c_|__IMAGE_SUPPORT__)\w*"
_PRAGMA = rb"[ \t]*#[ \t]*pragma[ \t]+OPENCL[ \t]+EXTENSION\b.*"
_ONLY_ENABLES = rb"(?m)^[ \t]*#[ \t]*if.*\n(?:(?:%s|[ \t]*(?:#[ \t]*el.*)?)\n)*+[ \t]*#[ \t]*endif"
_DOUBLE_NAME = (
    rb"\b(?:(?:convert_|as_|atomic_)?double\d*(?:_rt[eznp])?|DBL_\w+|HUGE_VAL"
    rb"|M_(?:E|LOG2E|LOG10E|LN2|LN10|PI(?:_[24])?|[12]_PI|2_SQRTPI|SQRT2|SQRT1_2))\b"
)
_DOUBLE_CONSTANT = (
    rb"(?i)(?<![\w.])(?:(?:\d+\.\d*|\.\d+)(?:e[+-]?\d+)?|(?:\d+e|0x[\w.]+p)[+-]?\d+)(?![\w.])"
)
_POINTER_SIZED = (
    rb"\b(?:size_t|ptrdiff_t|u?intptr_t|sizeof|\w*offsetof"
    rb"|get_(?:global|local|group|num|enqueued_local)_(?:(?:linear_)?id|size|offset|groups))\b"
)
_ID = rb"\bget_(?:global|local|group|num)_(?:id|size|offset|groups)\s*\(\s*\d\s*\)"
_ID_VARIABLE = rb"\bsize_t\s+(\w+)\s*=\s*@\s*;"
_SUM = rb"[\w\s@+*-]*+"
_SAME_AT_EITHER_WIDTH = (
    rb"\[%s\]" % _SUM,  # An index.
    rb"\b(?:u?int|unsigned)\s+\w+\s*=%s(?:,\s*\w+\s*=%s)*;" % (_SUM, _SUM),
    rb"\bu?long\s+\w+\s*=\s*@\s*;|\(\s*u?(?:int|long)\s*\)\s*@",
    rb"(?:\(|&&|\|\|)\s*@\s*(?:[<>]=?|[=!]=)\s*[\w@]+\s*(?=\)|&&|\|\|)",  # A comparison.
)
"""Uses of a work-item's id, written `@`. In another, as in `@ * 2654435761u % n`, it may wrap."""
_MAY_DIFFER = (
    rb"(?m)^[ \t]*#[ \t]*(?:if|el)|\b__(?:OPENCL|clang|GNUC|has_|is_|opencl_c_|NV_|SPIR|VERSION)"
)


def listed(answer: str | None) -> list[str]:
    """The names in an answer of the form `a b`, or `a:version;b:version`."""
    return re.sub(r":\d+", "", answer or "").replace(";", " ").split()


def features(info: Info) -> frozenset[str]:
    """The macros by which a source can test what a device has."""
    names = {*listed(info.get("EXTENSIONS")), *listed(info.get("OPENCL_C_FEATURES"))}
    implied = {
        "__IMAGE_SUPPORT__": info.get("IMAGE_SUPPORT"),
        "__opencl_c_images": info.get("IMAGE_SUPPORT"),
        "__opencl_c_fp64": "cl_khr_fp64" in names,
        "__opencl_c_fp16": "cl_khr_fp16" in names,
        "__opencl_c_int64": info.get("PROFILE") == "FULL_PROFILE" or "cles_khr_int64" in names,
    }
    return frozenset(names | {name for name, present in implied.items() if present})


def kind(info: Info) -> tuple[int, ...]:
    """Devices of one kind schedule a group alike: CPUs, or a vendor's GPUs of one warp size."""
    if info.get("TYPE", 0) & cl.DEVICE_TYPE_GPU:
        warp = info.get("PREFERRED_WORK_GROUP_SIZE_MULTIPLE", 0)
        return cl.DEVICE_TYPE_GPU, info.get("VENDOR_ID", 0), warp
    return (info.get("TYPE", 0) & ~cl.DEVICE_TYPE_DEFAULT,)


def compiler(info: Info) -> tuple[str, str]:
    return info.get("NAME", ""), info.get("DRIVER_VERSION", "")


def same_compiler(devices: list[Description | None]) -> bool:
    """Whether these are all known to be one model of device, under one driver."""
    builds = {each and compiler(each.info) for each in devices}
    return len(builds) == 1 and None not in builds


class Usage:
    """What a recipe's text may depend on. Conditions are not evaluated, so dead code counts."""

    def __init__(self, recipe: Recipe) -> None:
        self._units = recipe.units
        self.is_il = any(spirv.is_module(unit.source) for unit in recipe.units)

    @cached_property
    def _code(self) -> bytes:
        return b"\n".join(text.code(each) for unit in self._units for each in _texts(unit))

    @cached_property
    def _tested(self) -> set[str]:
        """Only to enable an extension is harmless, since code that uses it will not compile."""
        code = re.sub(_ONLY_ENABLES % _PRAGMA, b"", self._code)
        return _feature_words(re.sub(rb"(?m)^" + _PRAGMA, b"", code))

    def tests(self, feature: str) -> bool:
        return _among(feature, self._tested, pasting=b"##" in self._code)

    def needs(self, feature: str) -> bool:
        return self.tests(feature) or (feature == "cl_khr_fp64" and self._computes_in_double)

    @cached_property
    def _computes_in_double(self) -> bool:
        """Without fp64, compilers turn a constant like `0.1` into a float and carry on."""
        single = all("-cl-single-precision-constant" in unit.options for unit in self._units)
        patterns = [_DOUBLE_NAME] if single else [_DOUBLE_NAME, _DOUBLE_CONSTANT]
        return any(re.search(pattern, self._code) for pattern in patterns)

    @cached_property
    def sees_address_bits(self) -> bool:
        code = re.sub(_ID, b"@", self._code)
        names = set(re.findall(_ID_VARIABLE, code))
        code = re.sub(_ID_VARIABLE, b";", code)
        code = re.sub(rb"\w+", lambda word: b"@" if word[0] in names else word[0], code)
        if re.search(_POINTER_SIZED, code):
            return True
        return b"@" in re.sub(b"|".join(_SAME_AT_EITHER_WIDTH), b" ", code)

    @cached_property
    def has_sub_groups(self) -> bool:
        return b"sub_group" in self._code

    @cached_property
    def has_atomics(self) -> bool:
        return bool(re.search(rb"\batom(ic)?_", self._code))

    @cached_property
    def may_differ(self) -> bool:
        """Whether two compilers could preprocess it into different code."""
        return bool(re.search(_MAY_DIFFER, self._code))

    def may_need_lockstep(self, signature: Signature) -> bool:
        """The answer for a kernel that has no summary."""
        shares = signature.local_memory or any(p.kind == "local" for p in signature.parameters)
        return bool(shares) or b"barrier" in self._code


@dataclass(frozen=True)
class Promise:
    """The default promises nothing and hides nothing."""

    features: frozenset[str] | None = None
    native: frozenset[str] | None = None
    """A sole member's own features. Its compiler's other macros are left as they are."""
    version: int = 0
    """The value of `__OPENCL_VERSION__`."""
    address_bits: int = 0
    kind: tuple[int, ...] | None = None
    """The kind of device that the program was shown; None if the user had it shown another."""
    sub_groups: tuple[str, str] | None = None
    """If the device has sub-groups, the compiler whose sizes the program is told."""
    withholding: frozenset[str] = frozenset()
    """The features that a server would have alone, and the pool does not."""

    def hides(self, macro: str) -> bool:
        if self.features is None or macro in self.features:
            return False
        if self.native is not None:
            return macro in self.native
        return bool(re.fullmatch(_FEATURE, macro.encode()))

    def as_built(self, recipe: Recipe, device: Description | None) -> Recipe:
        """The recipe for a member, which begins by setting its compiler's macros right."""
        if self.features is None:
            return recipe
        own = features(device.info) if device else frozenset()
        return replace(recipe, units=tuple(self._with_prelude(unit, own) for unit in recipe.units))

    def _with_prelude(self, unit: Unit, own: frozenset[str]) -> Unit:
        if spirv.is_module(unit.source):
            return unit
        whole = text.spliced(b"\n".join(_texts(unit)))
        words, pasting = _feature_words(whole), b"##" in whole or b"%:%:" in whole
        named = words | {name for name in own if _among(name, words, pasting=pasting)}
        named -= set(re.findall(r"(?<!\S)-D\s*(\w+)", unit.options))
        lines = [f"#undef {name}" for name in sorted(named) if self.hides(name)]
        if _VERSION_MACRO.encode() in whole:
            lines += [f"#undef {_VERSION_MACRO}", f"#define {_VERSION_MACRO} {self.version}"]
        if not lines:
            return unit
        prelude = "\n".join([*lines, "#line 1\n"]).encode()
        return replace(unit, source=prelude + unit.source.removeprefix(text.BYTE_ORDER_MARK))

    def macros(self, values: dict[str, int | None]) -> dict[str, int | None]:
        """A compiler's own macros, as `as_built` leaves them."""
        kept = {name: None if self.hides(name) else value for name, value in values.items()}
        if self.version and _VERSION_MACRO in kept:
            kept[_VERSION_MACRO] = self.version
        return kept

    def lacking(self, device: Description | None, usage: Usage) -> str:
        """What was promised, the program depends on, and this device lacks. Empty if nothing."""
        if device is None or self.features is None:
            return ""
        if device.info["ADDRESS_BITS"] != self.address_bits and usage.sees_address_bits:
            return f"{self.address_bits}-bit addresses"
        if self.sub_groups not in (None, compiler(device.info)) and usage.has_sub_groups:
            return f"the sub-groups of {self.sub_groups and self.sub_groups[0]}"
        missing = sorted(self.features - features(device.info), reverse=True)
        return next(filter(usage.needs, missing), "")

    def withheld(self, usage: Usage) -> list[str]:
        """The features that the program tests for in vain, and `remote` would offer."""
        return sorted(filter(usage.tests, self.withholding))

    def is_shown_kind(self, device: Description | None) -> bool:
        return self.kind is None or device is None or kind(device.info) == self.kind

    def may_run(
        self,
        device: Description | None,
        usage: Usage,
        signature: Signature,
        outline: Outline | None,
    ) -> bool:
        """A kernel that may rely on lock-step execution needs the kind that it was chosen for."""
        if self.is_shown_kind(device):
            return True
        return not (outline.lockstep if outline else usage.may_need_lockstep(signature))


def _texts(unit: Unit) -> list[bytes]:
    """For SPIR-V, the words that a source which did the same would have."""
    if spirv.is_module(unit.source):
        module = spirv.Module(unit.source)
        words = {
            b"size_t": True,
            b"double": module.has_double,
            b"cl_khr_fp16": module.has_half,
            b"barrier": module.has_barrier,
            b"sub_group": module.has_sub_groups,
        }
        return [word for word, used in words.items() if used]
    return [unit.source, *unit.headers.values(), unit.options.replace("-D", " ").encode()]


def _feature_words(code: bytes) -> set[str]:
    return {word.decode() for word in set(re.findall(_FEATURE, code))}


def _among(name: str, words: set[str], *, pasting: bool) -> bool:
    return name.startswith(tuple(words)) if pasting else name in words
