"""How to run each application, and where it leaves its results. Each must be installed already.

All inputs are synthetic, and the same each time.
"""

import hashlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks.harness import Command
from benchmarks.workloads import Array, video

PROGRAMS = Path(__file__).parent / "programs"

Arrays = dict[str, Array]


class Site(NamedTuple):
    folder: Path
    """The working folder, for inputs and outputs."""
    device: str
    """The name of the device that the application will see."""
    at: Path | None = None
    """Where it is, if it has no usual place."""


class Application(NamedTuple):
    prepare: Callable[[Site], Command]
    """Writes its inputs, and returns its command."""
    tolerance: float = 0
    """Between different drivers, as a share of an array's largest value. Integers have none."""
    outputs: str = "results.npz"
    """A pattern for the files that it writes."""
    read: Callable[[Path], Arrays] = lambda path: dict(np.load(path))
    env: dict[str, str] = {}
    native: dict[str, str] = {}
    """Further variables that it needs before it will run natively."""
    exact: bool = True
    """Whether one driver always gives it the same bytes. If not, the tolerance always holds."""

    def take(self, folder: Path) -> Arrays:
        """Read and delete the results, so that no later run can be credited with them."""
        found: Arrays = {}
        for path in sorted(folder.glob(self.outputs)):
            try:
                found |= self.read(path)
            finally:
                path.unlink()
        return found


def frames(count: int, height: int, width: int, tints: int = 1) -> Array:
    return np.stack([*video(np.random.default_rng(1), count, height, width, tints)])


def _script(name: str, pictures: int = 0) -> Callable[[Site], Command]:
    """A script of ours that calls a library as its users do."""

    def prepare(site: Site) -> Command:
        if pictures:
            np.save(site.folder / "pictures", frames(pictures, 512, 512)[..., 0])
        return [sys.executable, PROGRAMS / name]

    return prepare


def _fluidx3d(site: Site) -> Command:
    if not site.at or not (site.at / "bin/FluidX3D").is_file():
        sys.exit("fluidx3d has no usual place. Name the folder that holds bin/FluidX3D with --at.")
    return [site.at.absolute() / "bin/FluidX3D"]


def _read_vtk(path: Path) -> Arrays:
    body = path.read_bytes().partition(b"LOOKUP_TABLE default\n")[2]
    return {path.stem: np.frombuffer(body, ">f4")}


def _hashcat(_: Site) -> Command:
    """Search all strings of six letters for a password of our own."""
    forgetful = "--potfile-disable --restore-disable --logfile-disable --hwmon-disable"
    command = f"hashcat -m 0 -a 3 -O -D 1,2 --quiet {forgetful} -o results.txt"
    return [*command.split(), hashlib.md5(b"kayaks").hexdigest(), "?l" * 6]


def _darktable(site: Site) -> Command:
    """Develop a raw photograph with the default modules."""
    import tifffile

    identity = [part for entry in np.eye(3, dtype=int).flat for part in (entry, 1)]
    tags = {
        "Make": ("s", 0, "Outboard"),
        "Model": ("s", 0, "Synthetic"),
        "CFARepeatPatternDim": ("H", 2, (2, 2)),
        "CFAPattern": ("B", 4, (0, 1, 1, 2)),
        "DNGVersion": ("B", 4, (1, 4, 0, 0)),
        "UniqueCameraModel": ("s", 0, "Synthetic"),
        "WhiteLevel": ("H", 1, 1 << 14),
        "ColorMatrix1": ("2i", 9, identity),
        "AsShotNeutral": ("2I", 3, (4, 5, 1, 1, 9, 10)),
    }
    mosaic = frames(1, 1200, 1600)[0, ..., 0].astype(np.uint16) * 16
    extra = [(name, *tag) for name, tag in tags.items()]
    tifffile.imwrite(site.folder / "photo.dng", mosaic, photometric="CFA", extratags=extra)
    # It sets a CPU device aside, unless it has settings for that device that say otherwise.
    device = re.sub("[^a-z0-9]", "", site.device.lower())
    enabled = f"cldevice_v4_{device}=0 250 0 16 16 128 0 0 0.01 0"
    command = "darktable-cli photo.dng results.pfm --core --configdir darktable --library :memory:"
    return [*command.split(), "--conf", "opencl=TRUE", "--conf", enabled]


def _read_pfm(path: Path) -> Arrays:
    return {"picture": np.frombuffer(path.read_bytes().split(b"\n", 3)[3], "<f4")}


def _gegl(site: Site) -> Command:
    """Retouch a photograph with GIMP's engine."""
    Image.fromarray(frames(1, 1080, 1920, 3)[0]).save(site.folder / "photo.png", compress_level=1)
    steps = "noise-reduction box-blur radius=3 color-temperature motion-blur-linear vignette"
    return ["gegl", "photo.png", "-o", "results.npy", "--", *steps.split()]


APPLICATIONS = {
    "fluidx3d": Application(_fluidx3d, 1e-3, "*.vtk", _read_vtk),
    "hashcat": Application(
        _hashcat, 0, "results.txt", lambda path: {"password": np.fromfile(path, np.uint8)}
    ),
    # Its sums of energy vary from run to run, and it picks its FFT's kernels by vendor.
    "openmm": Application(_script("openmm_water.py"), 1e-4, exact=False),
    "silx": Application(_script("silx_sift.py", pictures=6)),
    "darktable": Application(
        _darktable,
        1e-4,
        "results.pfm",
        _read_pfm,
        # PoCL 3.1 does not understand the quotes in darktable's own -I option.
        native={"POCL_EXTRA_BUILD_FLAGS": "-I/usr/share/darktable/kernels"},
        exact=False,  # It asks for -cl-fast-relaxed-math, so a kernel's parts may round otherwise.
    ),
    "gegl": Application(
        _gegl,
        1e-6,
        "results.npy",
        lambda path: {"picture": np.load(path)},
        {"GEGL_USE_OPENCL": "cpu"},
    ),
    "pyfai": Application(_script("pyfai_rings.py", pictures=20), 1e-6),
    "reikna": Application(_script("reikna_spectra.py", pictures=6), 1e-6),
    "lightgbm": Application(_script("lightgbm_trees.py"), 1e-8),
    "sasmodels": Application(_script("sasmodels_scattering.py"), 1e-6),
    "boxtree": Application(_script("boxtree_octree.py")),
    "radix-sort": Application(_script("pyopencl_sort.py")),
}
