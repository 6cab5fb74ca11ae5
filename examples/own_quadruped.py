"""Train a quadruped of your own to follow commands. It needs the extra `mujoco`."""

from pathlib import Path

import jvec

# The Go1's task and tuned options, on another robot.
robot = {
    "xml_file": Path(__file__).with_name("dog.xml"),
    "torso": "chest",
    "feet": ("FR", "FL", "RR", "RL"),
}
learner = jvec.learn.make(
    "Playground/Go1JoystickFlatTerrain-v0",
    env_options=robot,
    total_frames=200_000,  # a first look. Leave this out, and it learns to walk
)

state = learner.init(0)
for _ in range(learner.num_updates):
    state, metrics = learner.update(state)
    print(f"{metrics['mean_reward']:.4f} reward a step")
