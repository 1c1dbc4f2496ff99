"""Programs. Built, compiled, linked or loaded from a binary, each comes down to a recipe."""

from outboard.cl import constants as cl
from outboard.cl import spirv, text
from outboard.cl.errors import CLError
from outboard.config.limits import MIB, SOURCE_BYTES
from outboard.config.say import printable, say
from outboard.driver import sources
from outboard.driver.objects.base import Object, Table, registry
from outboard.driver.objects.context import Context
from outboard.driver.objects.device import device
from outboard.driver.pool import pool
from outboard.engine import journal
from outboard.engine.events import Build, Forget
from outboard.protocol.messages import Recipe, Signature, Unit, encode
from outboard.work.program import Program as Code

programs: Table["Program"] = registry(cl.INVALID_PROGRAM)

_BINARY_TYPES = {
    "build": cl.PROGRAM_BINARY_TYPE_EXECUTABLE,
    "link": cl.PROGRAM_BINARY_TYPE_EXECUTABLE,
    "compile": cl.PROGRAM_BINARY_TYPE_COMPILED_OBJECT,
    "library": cl.PROGRAM_BINARY_TYPE_LIBRARY,
}
_BAD_OPTIONS = (cl.INVALID_BUILD_OPTIONS, cl.INVALID_COMPILER_OPTIONS, cl.INVALID_LINKER_OPTIONS)
_FAILURES = (cl.BUILD_PROGRAM_FAILURE, cl.COMPILE_PROGRAM_FAILURE, cl.LINK_PROGRAM_FAILURE)

BUILD, COMPILE, LINK = range(3)
"""The call that a program is being made by, which decides its error codes."""


class Program(Object):
    live = programs

    def __init__(
        self, context: Context, source: bytes | None, recipe: Recipe | None, il: bytes = b""
    ) -> None:
        self.context = context
        self.source = source
        self.il = il
        self.module = spirv.Module(il) if il else None
        self.constants: dict[int, bytes] = {}
        """The module's specialization constants that have been set, by id."""
        self.recipe = recipe
        """What its binary holds, if it has one."""
        self.status = cl.BUILD_NONE
        self.options: str | None = None
        self.log = ""
        self.code: Code | None = None
        self.signatures: dict[str, Signature] = {}
        self.has_argument_info = False
        """Workers always have it. As on PoCL, so does a program, unless its options omit it."""
        self.non_uniform = False
        """Whether a launch's group need not divide its size."""
        self.variable_bytes = 0
        self.kernels = 0
        """How many kernel objects it has."""
        self._outcome: int | None = None

    @property
    def can_compile(self) -> bool:
        return self.source is not None or self.module is not None

    def binary_type(self) -> int:
        return _BINARY_TYPES[self.recipe.stage] if self.recipe else cl.PROGRAM_BINARY_TYPE_NONE

    def executable(self) -> "Code":
        if self.code is None:
            raise CLError(cl.INVALID_PROGRAM_EXECUTABLE)
        return self.code

    def from_source(self, call: int, options: str | None, headers: dict[str, bytes]) -> int:
        """Builds or compiles. Like `make`, returns 0 or an error code."""
        try:
            unit = sources.gather(self.source or b"", options or "", headers)
            if self.module:
                unit = Unit(self.module.specialized(self.constants), unit.options)
        except sources.TooLarge:
            self.options = options
            return self._too_large(call)
        return self.make(call, Recipe((unit,), "build" if call == BUILD else "compile"), options)

    def make(self, call: int, recipe: Recipe, options: str | None) -> int:
        self.options = options
        self._forget()
        try:
            if len(encode(recipe)) > SOURCE_BYTES:
                return self._too_large(call)
            for unit in recipe.units:  # A binary, or a source, may hold what was never checked.
                if not self.module and spirv.is_module(unit.source):
                    spirv.Module(unit.source)
        except spirv.Malformed as error:
            self.log = f"error: bad SPIR-V: {error}"
            return self._fail(call, _FAILURES[call])
        except UnicodeEncodeError:
            self.log = "error: the options are not UTF-8"
            return self._fail(call, _BAD_OPTIONS[call])
        self._outcome = None
        code = Code(recipe)
        pool.give(Build(code, self))
        self.status = cl.BUILD_IN_PROGRESS
        pool.submitted()
        pool.wait(lambda: self._outcome is not None, journal.BUILD)

        built = code.built
        status = (built and built.status) or self._outcome or 0
        self.log = built.log if built else ""
        if status or not built:
            pool.give(Forget(code))
            return self._fail(call, status)
        self.status = cl.BUILD_SUCCESS
        self.recipe = recipe
        asked = (options, *(unit.options for unit in recipe.units))
        self.has_argument_info = not code.usage.is_il and any(
            o is None or "-cl-kernel-arg-info" in o for o in asked
        )
        self.non_uniform = device.info["NON_UNIFORM_WORK_GROUP_SUPPORT"] and all(
            text.is_modern(unit.source, unit.options)
            and "-cl-uniform-work-group-size" not in unit.options
            for unit in recipe.units
        )
        self.variable_bytes = built.variable_bytes
        records = pool.engine.output.journal
        if records is not None and (features := device.promise.withheld(code.usage)):
            records.append(journal.Withheld(features))
        if self.binary_type() == cl.PROGRAM_BINARY_TYPE_EXECUTABLE:
            self.code = code
            self.signatures = {each.name: device.presented(each) for each in built.kernels}
        else:
            pool.give(Forget(code))
        return 0

    def finish(self, status: int, nanoseconds: int) -> None:
        """The engine's word that the build has ended."""
        self._outcome = status

    def destroy(self) -> None:
        self._forget()
        super().destroy()

    def _too_large(self, call: int) -> int:
        self._forget()
        self.log = (
            f"error: a program's sources and headers are limited to {SOURCE_BYTES // MIB} MiB"
        )
        return self._fail(call, _FAILURES[call])

    def _fail(self, call: int, status: int) -> int:
        self.status = cl.BUILD_ERROR
        if self.can_compile:
            self.recipe = None
        if status in _BAD_OPTIONS:
            return _BAD_OPTIONS[call]
        if status not in _FAILURES:
            return status
        lines = self.log.splitlines() or ["its build log is empty"]
        cause = next((line for line in lines if "error" in line.lower()), lines[0])
        say(f"a program did not build: {printable(cause.strip())}")
        return _FAILURES[call]

    def _forget(self) -> None:
        if self.code is not None:
            pool.give(Forget(self.code))
        self.code = None
        self.signatures = {}
