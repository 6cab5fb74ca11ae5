"""Tune a controller by differentiating the reward through the physics. No sampling is involved."""

import jax
import jax.numpy as jnp
import optax

import jvec

env = jvec.make("Pendulum-v1")

# 64 rods, each at rest within 0.3 rad of upright, from where the motor can just catch them.
state = jvec.reset(env, key=0, batch_shape=64)
state = state.replace(
    world=state.world._replace(theta=jnp.linspace(-0.3, 0.3, 64), theta_dot=jnp.zeros(64))
)


class Controller(jvec.Policy):
    gains: jax.Array  # on the sine of the angle, and on its rate of change

    def act(self, key, obs, memory):
        return 2 * jnp.tanh(self.gains @ obs[1:])[None], memory, None


def cost(controller):
    _, rewards = jvec.rollout(env, controller, state, 30, record=lambda step: step.reward)
    return -rewards.sum(0).mean()


optimiser = optax.adam(0.1)


@jax.jit
def improve(controller, optimiser_state):
    value, gradient = jax.value_and_grad(cost)(controller)  # a policy is a pytree of its weights
    steps, optimiser_state = optimiser.update(gradient, optimiser_state)
    return optax.apply_updates(controller, steps), optimiser_state, value


controller = Controller(jnp.zeros(2))
optimiser_state = optimiser.init(controller)
for step in range(201):
    controller, optimiser_state, value = improve(controller, optimiser_state)
    if step % 40 == 0:
        print(f"step {step:3}: cost {value:7.3f}, gains {controller.gains}")
