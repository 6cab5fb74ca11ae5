"""PPO with an auxiliary loss: a head of its own predicts the reward from the policy's features.

jvec train Pendulum-v1 --algorithm auxiliary_loss:PredictsReward --reward-weight 0.1 --out run
"""

import flax.linen as nn

from jvec import learn
from jvec.learn.networks import ActionHead, Output, Torso, ValueHead


class ThreeHeads(nn.Module):
    hidden: tuple[int, ...]
    action_parts: tuple

    @nn.compact
    def __call__(self, obs):
        features = Torso(self.hidden)(obs)
        return Output(
            policy=ActionHead(self.action_parts)(features),
            value=ValueHead()(Torso(self.hidden)(obs)),
            extras={"reward": ValueHead(name="reward")(features)},
        )


class PredictsReward(learn.PPO):
    reward_weight: float = 0.01
    """Of the predicted reward's squared error in the loss."""

    def make_model(self, group):
        return ThreeHeads(self.hidden, group.action_parts)

    def loss(self, params, sample, apply):
        """For one agent's step. The learner leaves out the dead, and averages."""
        loss, metrics = super().loss(params, sample, apply)
        error = (apply(params, sample.obs).extras["reward"] - sample.reward) ** 2
        return loss + self.reward_weight * error, metrics | {"reward_error": error}


if __name__ == "__main__":
    learn.register("predicts-reward", PredictsReward)
    learner = learn.make("Pendulum-v1", "predicts-reward")
    state, metrics = learner.train(learner.init(0))
    first, last = metrics["reward_error"][0], metrics["reward_error"][-1]
    print(f"the reward's squared error fell from {first:.3g} to {last:.3g}")
    print(learner.evaluate(state, range(100)).summary())
