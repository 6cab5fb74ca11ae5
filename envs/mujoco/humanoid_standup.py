"""HumanoidStandup-v5."""

import math

from jax import Array

from jvec.envs._simulated import Range
from jvec.envs.mujoco._human import Human, contact_cost
from jvec.envs.mujoco._task import Score, World


class HumanoidStandup(Human, kw_only=True):
    """Get up from lying on the back. The torso's height pays."""

    _name = "humanoid_standup"
    _gymnasium_file = "humanoidstandup.xml"

    uph_cost_weight: float = 1.0
    impact_cost_weight: float = 5e-7
    impact_cost_range: Range = (-math.inf, 10.0)

    def _whereabouts(self, world: World) -> dict[str, Array]:
        x, y, z = world.qpos[:3]
        rise = z - self._nominal.qpos0[2]
        return {"x_position": x, "y_position": y, "z_distance_from_origin": rise}

    def _score(self, before: World, after: World, action: Array) -> Score:
        terms = {
            "reward_linup": self.uph_cost_weight * after.qpos[2] / self._nominal.timestep,
            "reward_quadctrl": -self.ctrl_cost_weight * (action**2).sum(),
            "reward_impact": -contact_cost(after, self.impact_cost_weight, self.impact_cost_range),
        }
        return 1 + sum(terms.values()), False, terms
