"""Kinds of data for random programs to upload. Each but `noise` suits one way of sending less."""

import numpy as np

DIETS = ["noise", "repeated", "changed", "smooth", "mixed"]


class Diet:
    def __init__(self, name, seed):
        self.name = name
        self.chance = np.random.default_rng([seed, DIETS.index(name)])
        self.by_size = {}
        self.by_place = {}

    def data(self, size, place):
        """`place` names where the bytes will go, and may be None. Do not change the result."""
        name = self.chance.choice(DIETS[:-1]) if self.name == "mixed" else self.name
        data = np.frombuffer(self.chance.bytes(size), np.uint8)
        if name == "repeated":
            data = self.by_size.get(size, data)
        elif name == "changed":
            data = self.by_place.get((place, size), self.by_size.get(size, data)).copy()
            data[self.chance.integers(size, size=2)] += 1
        elif name == "smooth":
            climb = self.chance.integers(0, 4, size // 4 + 1)
            data = climb.cumsum(dtype=np.uint32).view(np.uint8)[:size]
        self.by_size[size] = self.by_place[place, size] = data
        return data
