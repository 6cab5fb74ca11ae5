"""Run by an installed copy of jvec, in a folder that holds a user's own `envs` package."""

import importlib.metadata
from pathlib import Path

import envs
import jvec

assert envs.OWNER == "the user"
assert "site-packages" in jvec.envs.__file__
assert (Path(jvec.__file__).parent / "py.typed").exists()
assert "envs" not in importlib.metadata.packages_distributions()

for id in jvec.list_envs():
    jvec.make(id)
env = jvec.make("CartPole-v1")
_, traj = jvec.rollout(env, jvec.random_policy(env), jvec.reset(env, 0, 8), 16)
assert traj.obs.shape == (16, 8, 4)
assert jvec.learn.make("CartPole-v1").num_updates > 1
hint = ""
try:
    jvec.interop.to_gymnasium(env)
except ModuleNotFoundError as error:
    hint = str(error)
assert ".[gymnasium]" in hint
try:
    jvec.make("craftax/Craftax-Classic-Symbolic-v1")
except ModuleNotFoundError as error:
    hint = str(error)
assert ".[craftax]" in hint
print("rolled out with", Path(jvec.__file__).parent)
