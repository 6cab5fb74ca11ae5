"""The built-in physics models are what the reference packages give."""

import numpy as np

from jvec import physics

from write_mujoco_models import ENVS, models


def test_every_file_is_current():
    written = dict(models())
    assert {ENVS / path for path in written} == set(ENVS.glob("*/models/*.json"))
    for path, model in written.items():
        shipped = physics.load(ENVS / path).description.as_lists()
        for name, value in physics.load(model).description.as_lists().items():
            if shipped[name] != value:
                message = f"{path}, {name}: run `make models`"
                np.testing.assert_allclose(shipped[name], value, 1e-12, 1e-12, err_msg=message)
