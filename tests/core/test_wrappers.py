import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jvec
from jvec import wrappers as w

from helpers import Counter, Squad, Walk, assert_same, constant, play

PENDULUM = jvec.make("Pendulum-v1")


class Echo(Counter):
    """Observes the action that it was given."""

    max_steps: int | None = 4
    space: object = jvec.parameter(jvec.Box(0, 4, (2,)), static=True)

    @property
    def action_space(self):
        return self.space

    def reset(self, key):
        return jax.tree.map(lambda s: jnp.zeros(s.shape, s.dtype), self.space)

    def step(self, key, world, action):
        return action, 1.0, False


def echo(env, action):
    return jax.tree.map(
        np.ndarray.tolist, jax.device_get(jvec.step(env, jvec.reset(env, 0), action)[1].next_obs)
    )


def test_transform_and_clip_observations_include_the_final_one():
    tenfold = w.TransformObservation(Counter(3), lambda obs: 10.0 * obs)
    assert play(tenfold, 4).next_obs.tolist() == [10, 20, 30, 10]
    clipped = w.ClipObservation(tenfold, 5, 25)
    assert play(clipped, 4).obs.tolist() == [5, 10, 20, 5]
    assert play(clipped, 4).next_obs.tolist() == [10, 20, 25, 10]
    assert clipped.observation_space == jvec.Box(5, 25, ())


def test_flatten_observation_keeps_agents_and_groups():
    plain, flat = play(Squad(), 3), play(w.FlattenObservation(Squad()), 3)
    assert_same(flat.next_obs["scouts"], plain.next_obs["scouts"][..., None].astype(float))
    assert_same(flat.next_obs["boss"], jnp.column_stack(plain.next_obs["boss"]))


def test_flatten_observation_makes_choices_one_hot():
    space = {"b": jvec.Discrete(4), "a": jvec.Box(0, 9, ())}
    env = w.TransformObservation(Counter(), lambda n: {"b": n, "a": 3.0 * n}, space)
    env = w.FlattenObservation(env)
    assert play(env, 3).obs[2].tolist() == [6, 0, 0, 1, 0]
    assert env.observation_space == jvec.Box(0, [9, 1, 1, 1, 1])


def test_augment_observation():
    env = w.AugmentObservation(Squad(), with_global_state=True)
    scouts = play(env, 2).obs["scouts"]
    assert scouts["action_mask"][0].tolist() == [[0, 1, 1], [1, 0, 1], [1, 1, 0]]
    assert scouts["global_state"].shape == (2, 3, 6)
    assert_same(scouts["obs"], play(Squad(), 2).obs["scouts"])


def test_rewards():
    env = w.TransformReward(Counter(), lambda reward: 5 * reward)
    assert play(env, 3).episode_return.tolist() == [5, 10, 15]
    assert play(w.ClipReward(env, 0, 2), 3).episode_return.tolist() == [2, 4, 6]


def test_no_wrapper_hides_an_invalid_action():
    def flatter(env):
        return w.ClipReward(w.TransformReward(env, jnp.ones_like))

    assert np.isnan(
        play(flatter(w.ClipAction(PENDULUM)), 1, policy=constant(jnp.full(1, np.inf))).reward
    )
    assert np.isnan(play(flatter(w.TransformAction(Counter(), lambda a: a + 2)), 1).reward)


def test_clip_rescale_and_transform_actions():
    assert echo(w.ClipAction(Echo()), [-1.0, 9.0]) == [0, 4]
    assert echo(w.RescaleAction(Echo()), [-1.0, 0.5]) == [0, 3]
    assert w.RescaleAction(Echo(), 0, 1).action_space == jvec.Box(0, 1, (2,))
    assert echo(w.TransformAction(Echo(), lambda a: jnp.full(2, 1.5 * a), jvec.Discrete(3)), 2) == [
        3,
        3,
    ]


def test_flatten_action():
    boxes = w.FlattenAction(Echo(space={"b": jvec.Box(0, 1, ()), "a": jvec.Box(-2, 2, (1, 2))}))
    assert boxes.action_space == jvec.Box([-2, -2, 0], [2, 2, 1])
    assert echo(boxes, [-1.0, 2.0, 0.5]) == {"a": [[-1, 2]], "b": 0.5}

    class Masked(Echo):
        def action_mask(self, world):
            return jnp.array([False, True]), jnp.array([[True, True, False], [False, True, True]])

    choices = w.FlattenAction(Masked(space=(jvec.Discrete(2), jvec.Discrete(3, 2))))
    assert choices.action_space == jvec.Discrete(18)
    legal = np.flatnonzero(choices.action_mask(choices.reset(None)))
    assert [echo(choices, joint) for joint in legal] == [
        (1, [a, b]) for a in (0, 1) for b in (1, 2)
    ]


def test_frame_stack_never_mixes_episodes():
    traj = play(w.FrameStack(Counter(3), 3), 4)
    assert traj.obs.tolist() == [[0, 0, 0], [0, 0, 1], [0, 1, 2], [0, 0, 0]]
    assert traj.next_obs[2].tolist() == [1, 2, 3]


def test_frames_come_after_the_agent_axis():
    obs = play(w.FrameStack(Squad(), 4), 1).obs
    assert obs["scouts"].shape == (1, 3, 4)
    assert obs["boss"][0].shape == (1, 4, 2)


def test_action_repeat_stops_at_the_inner_limit():
    traj = play(w.ActionRepeat(Counter(3), 4), 2)
    assert traj.reward.tolist() == traj.next_obs.tolist() == [3, 3]
    assert traj.truncated.tolist() == [True, True]
    env = w.ActionRepeat(Counter(5), 2)
    assert env.max_steps == 3
    assert play(env, 4).reward.tolist() == [2, 2, 1, 2]
    assert play(w.ActionRepeat(env, 2), 3).reward.tolist() == [4, 1, 4]


def test_action_repeat_follows_deaths():
    action = {"boss": {"aim": jnp.zeros(2), "push": 1.0}, "scouts": jnp.ones(3, int)}
    traj = play(w.ActionRepeat(Squad(), 3), 2, policy=constant(action))
    assert traj.next_obs["scouts"].tolist() == [[1, 2, 3]] * 2
    assert traj.reward["boss"].tolist() == [3, 1]
    assert traj.done.tolist() == traj.terminated["boss"].tolist() == [False, True]


def test_sticky_actions():
    traj = jax.device_get(play(w.StickyActions(Echo(), 0.3), 8, 2000))
    stuck = (traj.next_obs != traj.action).any(-1)
    assert not stuck[traj.t == 0].any()
    assert stuck[traj.t > 0].mean() == pytest.approx(0.3, abs=0.015)
    np.testing.assert_array_equal(traj.next_obs[stuck], traj.obs[stuck])


def test_randomize_redraws_for_each_episode_and_world():
    env = jvec.Randomize(
        Walk(fence=np.inf, max_steps=2), lambda key: {"scale": jvec.random.uniform(key)}
    )
    traj = play(env, 6, 4, constant(jnp.ones(3)))
    moved = traj.next_obs["position"] - traj.obs["position"] - 0.1 * traj.next_obs["noise"]
    scale = np.asarray(moved[..., 0])
    np.testing.assert_allclose(scale[::2], scale[1::2], atol=1e-5)
    assert len(np.unique(scale[::2].round(4))) == 12
    np.testing.assert_allclose(scale[0], jvec.reset(env, 0, 4).world.parameters["scale"], atol=1e-5)


def test_wrappers_compose_in_any_order():
    layers = [
        lambda env: w.FrameStack(env, 2),
        lambda env: w.ActionRepeat(env, 2),
        lambda env: jvec.Randomize(env, lambda key: {"max_steps": 5}),
    ]
    for first, second, third in itertools.permutations(layers):
        traj = play(third(second(first(Counter(99)))), 4)
        assert traj.reward.tolist() == [2, 2, 1, 2]
        assert traj.next_obs[:, -1].tolist() == [2, 4, 5, 2]
        assert traj.truncated.tolist() == [False, False, True, False]


def test_replace_reaches_the_inner_environment():
    env = w.FrameStack(w.ClipReward(PENDULUM), 2).replace(size=3, high=0.0, g=1.0, max_steps=9)
    assert (env.size, env.env.high, env.unwrapped.g, env.max_steps) == (3, 0, 1, 9)


REDRAWING = {
    "draw": lambda env: jvec.Randomize(env, lambda key: {"g": jvec.random.uniform(key)}),
    "ranges": lambda env: jvec.Randomize(env, ranges={"g": (8, 12)}),
    "levels": lambda env: w.Levels(env, parameters={"g": [8.0, 12.0]}),
}


@pytest.mark.parametrize("kind", REDRAWING)
def test_a_field_that_is_redrawn_cannot_be_set(kind):
    def factory(**options):
        return w.ClipReward(REDRAWING[kind](w.ClipAction(PENDULUM.replace(**options))))

    jvec.register(id := f"test/Redrawn-{kind}", factory)
    for change in (
        lambda: factory().replace(g=1),
        lambda: jvec.make(id, g=1),
        lambda: jvec.make(id, g=10.0),
        lambda: jvec.Randomize(factory(), ranges={"g": (1, 2)}),
    ):
        with pytest.raises(TypeError, match="redraws g for every episode"):
            change()
    assert factory().replace(m=2.0).unwrapped.m == jvec.make(id, m=2.0).unwrapped.m == 2


def test_a_factory_may_centre_its_draws_on_an_option():
    def factory(g=10.0):
        return jvec.Randomize(PENDULUM.replace(g=g), ranges={"g": (g - 1, g + 1)})

    jvec.register("test/Centred", factory)
    assert jvec.make("test/Centred", g=3.0).ranges == {"g": (2, 4)}


def test_a_wrappers_own_max_steps_is_its_limit():
    class Brief(jvec.Wrapper, kw_only=True):
        max_steps: int | None = 2

    assert play(Brief(Counter(3)), 4).truncated.tolist() == [False, True] * 2


def test_a_joint_choice_has_a_mask_even_if_only_some_parts_do():
    class Partly(Echo):
        def action_mask(self, world):
            return {"a": jnp.array([False, True]), "b": None}

    env = w.FlattenAction(Partly(space={"a": jvec.Discrete(2), "b": jvec.Discrete(3)}))
    assert env.action_mask(None).tolist() == [False] * 3 + [True] * 3
    assert w.FlattenAction(Squad()).action_mask(None)["boss"] is None


@pytest.mark.slow
@pytest.mark.parametrize(
    "env",
    [
        w.ClipObservation(w.FlattenObservation(w.FrameStack(w.RescaleAction(PENDULUM), 2)), -3, 3),
        w.AugmentObservation(w.StickyActions(w.ActionRepeat(Squad(), 2)), with_global_state=True),
        jvec.Randomize(
            w.FlattenAction(Walk()), lambda key: {"scale": jvec.random.uniform(key, (), "float32")}
        ),
    ],
    ids=type,
)
def test_wrapped_environments_keep_the_contract(env):
    jvec.testing.check_env(env)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (w.FrameStack(Counter(), 0), "size must be at least 1"),
        (w.FrameStack(2, Counter()), "env must be a jvec.Env, got 2"),
        (w.TransformReward(Counter(), 2.0), "function must be a function"),
        (w.ActionRepeat(Counter(), -1), "repeats must be at least 1"),
        (w.StickyActions(Counter(), 1.5), "probability must be at most 1"),
        (w.ClipReward(Counter(), 2, 1), r"high must be at least low \(2"),
        (w.RescaleAction(Counter()), "needs a bounded, continuous Box"),
        (w.RescaleAction(Echo(space=jvec.Box(0, np.inf, ()))), "needs a bounded"),
        (
            w.FlattenAction(Echo(space=(jvec.Discrete(2), jvec.Box(0, 1, ())))),
            "all Discrete or all",
        ),
        (w.AugmentObservation(Counter()), "has no action mask"),
        (w.TransformAction(Counter(), lambda a: 0.5), "the transformed action should be int32"),
        (jvec.Randomize(PENDULUM, lambda key: {"max_speeed": 1.0}), "Did you mean 'max_speed'"),
        (jvec.Randomize(PENDULUM, lambda key: 1.0), "must return a dict"),
        (
            jvec.Randomize(jvec.make("MPE/simple_spread_v4"), lambda key: {"N": 2}),
            "N must be a constant",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_misuse(env, message):
    with pytest.raises((ValueError, TypeError), match=message):
        play(env, 1)


def normalise_aim(action):
    aim = action["boss"]["aim"]
    return action | {"boss": action["boss"] | {"aim": aim / jnp.linalg.norm(aim)}}


class Outlived(Squad):
    """The boss dies on the first step, and the scouts on the fifth."""

    def step(self, key, world, action):
        world, reward, _ = super().step(key, world, action)
        return world, reward, {"boss": world["t"] == 1, "scouts": jnp.full(3, world["t"] == 5)}


@pytest.mark.parametrize(
    ("outer", "steps"),
    [(w.ClipReward, 5), (lambda env: w.ActionRepeat(env, 2), 3), (w.StickyActions, 5)],
)
def test_a_dead_agents_transformed_action_harms_nobody(outer, steps):
    env = outer(w.TransformAction(Outlived(), normalise_aim))
    traj = play(env, steps, 2, checked=True)
    assert traj.done[-1].all()
    assert all((total[-1] == 5).all() for total in traj.episode_return.values())


def test_an_invalid_transformed_action_raises_when_checked():
    env = w.ActionRepeat(w.TransformAction(Counter(), lambda a: a + 2), 2)
    with pytest.raises(ValueError, match="invalid action"):
        play(env, 1, checked=True)


LARGEST = float(np.finfo(np.float32).max)


@pytest.mark.parametrize(
    ("low", "high"), [(-LARGEST, LARGEST), (-0.7, 0.1), (0.1, 0.3), (-3.3, 1e-3)]
)
def test_rescaled_actions_stay_inside_the_box(low, high):
    box = jvec.Box(low, high, (2,))
    for bound in (1.0, LARGEST):
        ends = echo(w.RescaleAction(Echo(space=box), -bound, bound), [-bound, bound])
        assert box.contains(np.float32(ends))
        assert ends == pytest.approx([low, high], rel=1e-6, abs=1e-6)
    with pytest.raises(ValueError, match="needs finite bounds"):
        w.RescaleAction(Echo(space=box), 0, np.inf)
