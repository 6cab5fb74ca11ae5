"""PPO whose actor and critic share a trunk.

jvec train CartPole-v1 --algorithm shared_trunk:SharedTrunk --value-weight 0.25 --out run
"""

import flax.linen as nn

from jvec import learn
from jvec.learn.networks import ActionHead, Output, Torso, ValueHead


class ActorCritic(nn.Module):
    """A model is written for one agent's observation, with no batch axis."""

    hidden: tuple[int, ...]
    action_parts: tuple

    @nn.compact
    def __call__(self, obs):
        features = Torso(self.hidden)(obs)
        return Output(policy=ActionHead(self.action_parts)(features), value=ValueHead()(features))


class SharedTrunk(learn.PPO):
    def make_model(self, group):
        return ActorCritic(self.hidden, group.action_parts)


if __name__ == "__main__":
    learn.register("shared-trunk", SharedTrunk)
    learner = learn.make("CartPole-v1", "shared-trunk", total_frames=2**18)
    state, _ = learner.train(learner.init(0))
    print(learner.evaluate(state, range(100)).summary())
