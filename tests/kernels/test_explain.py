"""`outboard explain`, as a person would use it."""

import pytest

from outboard.cli.main import main

SOURCE = """\
#include "size.h"
kernel void blur(global float *to, global const float *from, int width) {
    int x = get_global_id(0), y = get_global_id(1);
    for (int k = 0; k < TAPS; k++)
        to[y * width + x] += from[(y + k) * width + x];
}
kernel void count(global const uchar *pixels, global int *bins) {
    atomic_inc(&bins[pixels[get_global_id(0)]]);
}
kernel void talk() { printf("hello"); }
"""

EXPECTED = """\
blur
  reads  from[(global_id(1) + i1) * width + global_id(0)]  (line 5)
         to[global_id(1) * width + global_id(0)]  (line 5)
  writes to[global_id(1) * width + global_id(0)]  (line 5)
  trial  size 256x256, width = 256
  split  yes, along dimension 1

count
  reads  pixels[global_id(0)]  (line 8)
         bins[?]  (line 8)
  writes bins[?]  (line 8)
  trial  size 256
  split  no: line 8: two parts may write the same bytes of bins

talk
  reads  nothing
  writes nothing
  split  never: line 10: it calls printf
"""


@pytest.fixture
def file(tmp_path):
    folder = tmp_path / "my kernels"
    folder.mkdir()
    (folder / "size.h").write_text("#ifndef TAPS\n#define TAPS 3\n#endif\n")
    (folder / "a.cl").write_text(SOURCE)
    return folder / "a.cl"


@pytest.mark.parametrize("saved", [SOURCE, "\ufeff" + SOURCE.replace("\n", "\r\n")])
def test_each_kernel_is_explained(file, capsys, saved):
    file.write_bytes(saved.encode())
    assert main(["explain", str(file)]) == 0
    assert capsys.readouterr().out == EXPECTED


def test_the_trial_takes_real_numbers(file, capsys):
    main(["explain", str(file), "--kernel", "blur", "--size", "640x480", "--set", "width=600"])
    assert "split  no: line 5: two parts may write" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-DTAPS=oops"], "line 4: use of undeclared identifier 'oops'"),
        (["--kernel", "blue"], "Try: blur, count, talk"),
        (["--set", "height=1"], "no kernel has an integer parameter called height"),
        (["--size", "8,8", "--group", "4"], "same number of dimensions"),
    ],
)
def test_a_mistake_is_named(file, capfd, flags, message):
    assert main(["explain", str(file), *flags]) == 1
    assert message in capfd.readouterr().err
