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
        if not module.name.startswith("jvec.interop."):
            importlib.import_module(module.name)
assert "jvec.envs.classic.cartpole" in sys.modules
from jax._src import xla_bridge
assert not xla_bridge.backends_are_initialized(), "an import started a backend"
assert not {"envs", "gymnasium", "mpe2", "pettingzoo", "pygame"} & set(sys.modules)
for name in jvec.interop.__all__:  # these do import their neighbours, where they are installed
    getattr(jvec.interop, name)
assert not xla_bridge.backends_are_initialized(), "an adapter's import started a backend"
"""


def test_imports_have_no_side_effects(tmp_path):
    subprocess.run([sys.executable, "-c", IMPORT_EVERYTHING], cwd=tmp_path, check=True, timeout=120)


def test_every_exported_name_exists():
    parts = (jvec.envs, jvec.interop, jvec.interop.host, jvec.learn, jvec.random, jvec.testing)
    for module in (jvec, jvec.physics, jvec.trajectories, jvec.wrappers, *parts):
        assert all(hasattr(module, name) for name in module.__all__)
