"""MAPPO teaches a speaker, who knows the goal, to talk a listener to it."""

import jax

import jvec

env = jvec.make("MPE/simple_speaker_listener_v4")

# Each group of agents gets its own networks. A central critic also sees the global state.
learner = jvec.learn.PPO(
    env,
    central_critic=True,
    total_frames=120_000,
    rollout_length=25,
    hidden=(32,),
    learning_rate=1e-2,
    gamma=0.95,
)
state, metrics = learner.train(learner.init(0))

print("groups:", ", ".join(state.params))
for update in range(0, learner.num_updates, 15):
    print(f"update {update}:", jax.tree.map(lambda x, at=update: x[at], metrics["episodes"]))

# Both policies meet the same 100 starts, so the interval of the difference is paired.
seeds = range(1000, 1100)
print(learner.evaluate(state, seeds).compare(jvec.evaluate(env, jvec.random_policy(env), seeds)))
