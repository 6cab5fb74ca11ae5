import subprocess
import sys

import jvec

IMPORT_EVERYTHING = """
import importlib, pkgutil, sys
import jvec
assert "jvec.envs" not in sys.modules, "the core imported the environments"
import jvec.envs
for package in (jvec, jvec.envs):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)
assert "jvec.envs.classic.cartpole" in sys.modules
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized(), "an import started a backend"
assert not {"envs", "gymnasium", "mpe2", "pygame"} & set(sys.modules)
"""


def test_imports_have_no_side_effects(tmp_path):
    subprocess.run([sys.executable, "-c", IMPORT_EVERYTHING], cwd=tmp_path, check=True, timeout=120)


def test_every_exported_name_exists():
    for module in (jvec, jvec.envs, jvec.random, jvec.testing, jvec.trajectories, jvec.wrappers):
        assert all(hasattr(module, name) for name in module.__all__)
