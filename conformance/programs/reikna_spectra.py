"""reikna: Fourier transforms, a matrix product and a scan of each picture."""

import numpy as np
from reikna import cluda
from reikna.algorithms import Scan, predicate_sum
from reikna.fft import FFT
from reikna.linalg import MatrixMul

pictures = np.load("pictures.npy")
thread = cluda.ocl_api().Thread.create()
signal, spectrum = (thread.array(pictures.shape[1:], np.complex64) for _ in range(2))
product = thread.array((len(signal), len(signal)), np.complex64)
counts, sums = (thread.array(pictures.shape[1:], np.int32) for _ in range(2))
transform = FFT(signal).compile(thread)
multiply = MatrixMul(signal, spectrum, product, transposed_b=True).compile(thread)
# Its inclusive scan has a race, and is wrong natively on Intel's runtime.
scan = Scan(counts, predicate_sum(np.int32), axes=(1,), exclusive=True).compile(thread)

results: dict[str, list[np.ndarray]] = {"spectra": [], "products": [], "sums": []}
for picture in pictures:
    signal.set((picture - picture.mean()).astype(np.complex64))
    counts.set(picture.astype(np.int32))
    transform(spectrum, signal)
    multiply(product, signal, spectrum)
    scan(sums, counts)
    for kept, array in zip(results.values(), (spectrum, product, sums), strict=True):
        kept.append(array.get())
np.savez("results", **results)
