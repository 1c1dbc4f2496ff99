"""Compiles the shim, and chooses the dependencies. Everything else is in pyproject.toml."""

import platform
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SHIM = Path("src/outboard/driver/shim")
VERSIONS = ("1.0", "1.1", "1.2", "2.0", "2.1", "2.2", "3.0")

REQUIRED = [
    "blake3>=1.0,<2",
    "cffi>=1.17,<3",
    "cryptography>=42",
    "find-libpython>=0.4,<1",
    "ifaddr>=0.2,<1",
    "jinja2>=3.1,<4",
    "msgspec>=0.19,<1",
    "numpy>=1.26,<3",
    "pillow>=10",
    "platformdirs>=4,<5",
    "pyserial>=3.5,<4",
    "shtab>=1.8,<2",
    "zeroconf>=0.140,<2",
    "zstandard>=0.23,<1",
]

# A client does without these where they have no wheel. Markers cannot tell where that is: to them
# musl, Android before Python 3.13, and a 32-bit system on a 64-bit kernel all look like any Linux.
WITH_GLIBC_OR_MUSL = ["pyopencl>=2025.1", "islpy>=2025.1"]
WITH_GLIBC = ["libclang-ng>=22,<23", "pcodec>=1.0,<2"]


def dependencies():
    machine = platform.machine() if sys.maxsize > 1 << 32 else ""
    if machine in ("x86_64", "aarch64") and platform.libc_ver()[0] == "glibc":
        return REQUIRED + WITH_GLIBC_OR_MUSL + WITH_GLIBC
    musl = "musl" in sysconfig.get_config_var("HOST_GNU_TYPE")
    return REQUIRED + WITH_GLIBC_OR_MUSL * (musl and machine == "x86_64")


class BuildShim(build_ext):
    def build_extension(self, ext):
        sys.path.insert(0, "src")
        from outboard.config.system import ANDROID
        from outboard.driver.shim import generate

        generated = generate.write(Path(self.build_temp))
        ext.include_dirs = [*ext.include_dirs, self.build_temp]
        ext.sources = [*ext.sources, str(generated)]
        # A program that was linked with a loader asks for its symbol versions. glibc warns unless
        # they exist, and then takes an unversioned symbol. Android's linker does the opposite.
        if not ANDROID:
            script = generated.with_name("versions")
            script.write_text("".join(f"OPENCL_{version} {{}};\n" for version in VERSIONS))
            ext.extra_link_args = [*ext.extra_link_args, f"-Wl,--version-script={script}"]
        super().build_extension(ext)


shim = Extension(
    "outboard.driver.shim.library",
    sources=sorted(map(str, SHIM.glob("*.c"))),
    depends=sorted(map(str, SHIM.glob("*.h"))),
    include_dirs=[str(SHIM)],
    define_macros=[("EMBEDDING", None)],
    libraries=["dl"],
    extra_compile_args=["-fvisibility=hidden", "-pthread"],
    # The loader exports the same names: the dispatch table must hold the shim's own.
    # And Python cannot be unloaded, so neither can the shim.
    extra_link_args=["-Wl,-Bsymbolic", "-Wl,-z,nodelete", "-pthread"],
)

setup(install_requires=dependencies(), ext_modules=[shim], cmdclass={"build_ext": BuildShim})
