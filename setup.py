"""Compiles the shim. Everything else about the package is in pyproject.toml."""

import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SHIM = Path("src/outboard/driver/shim")
VERSIONS = ("1.0", "1.1", "1.2", "2.0", "2.1", "2.2", "3.0")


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

setup(ext_modules=[shim], cmdclass={"build_ext": BuildShim})
