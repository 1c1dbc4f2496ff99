"""LightGBM: gradient-boosted trees, whose histograms the device builds."""

import lightgbm
import numpy as np

chance = np.random.default_rng(1)
features = chance.standard_normal((100_000, 16), np.float32)
target = np.sin(features[:, 0]) + features[:, 1] * features[:, 2] + features[:, 3:].mean(axis=1)
options = {"device_type": "gpu", "gpu_use_dp": True, "max_bin": 63, "num_leaves": 15}
options |= {"gpu_platform_id": 0, "gpu_device_id": 0, "num_threads": 1, "verbose": -1}
model = lightgbm.train(options, lightgbm.Dataset(features, target), 10)
np.savez("results", predictions=model.predict(features[:5000]))
