"""Show photographs to the drone's RV32 firmware under QEMU, and draw what ResNet-18 calls them."""

import argparse
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

if not __package__:  # It was run by its path.
    sys.path.append(str(Path(__file__).resolve().parents[2]))

from examples.drone import fly, network

FLIGHT = "survey.c classifier.c"
SIDE = 224
SEEN = tuple((side + sign * SIDE) // 2 for sign in (-1, 1) for side in fly.FRAME)
"""The part of a frame that the network sees."""

SAMPLES = """chelsea.png coffee.png motorcycle_left.png camera.png rocket.jpg astronaut.png
    clock_motion.png brick.png"""
"""Photographs that come with scikit-image, which credits their makers."""


def samples() -> list[Path]:
    return [Path(str(files("skimage") / "data" / name)) for name in SAMPLES.split()]


def as_frame(photograph: Image.Image) -> Image.Image:
    """What the deck's camera would make of it."""
    return ImageOps.fit(ImageOps.exif_transpose(photograph).convert("L"), fly.FRAME)


def load_camera(folder: Path, frames: list[Image.Image]) -> None:
    """For the firmware that runs in `folder`."""
    (folder / "camera.grey").write_bytes(b"".join(frame.tobytes() for frame in frames))


def draw(frame: Image.Image) -> Image.Image:
    picture = frame.convert("RGB")
    ImageDraw.Draw(picture).rectangle(SEEN, outline="lime")
    return picture


def main() -> None:
    parser = argparse.ArgumentParser("python -m examples.drone.classify", description=__doc__)
    add = parser.add_argument
    add("photographs", type=Path, nargs="*", help="default: eight from scikit-image")
    add("--output", type=Path, default="classified.png", help="default: %(default)s")
    add("--programs", type=Path, metavar="DIR", help="keep the server's files here")
    chosen = parser.parse_args()
    frames = [as_frame(Image.open(path)) for path in chosen.photographs or samples()]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        programs = chosen.programs or folder / "programs"
        network.write(programs)
        load_camera(folder, frames)
        lines = fly.run(folder, programs, flight=FLIGHT, frames=len(frames))
    said = {line["frame"]: f"{line['name']}, {line['permille'] / 1000:.0%}" for line in lines}
    labels = [said.get(number, "lost") for number in range(len(frames))]
    fly.sheet(list(map(draw, frames)), labels).save(chosen.output, "PNG")
    print(f"Wrote {chosen.output}")


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(str(error))
