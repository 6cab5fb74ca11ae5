"""Against Gymnasium: every entry of its transition tables, and Blackjack card by card."""

import collections
import functools
import itertools

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.envs.toy_text import blackjack as reference_rules
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from scipy import stats

import jvec
from jvec.envs.toy_text import blackjack, taxi
from jvec.envs.toy_text._grid import Cell

from helpers import index

IDS = ["FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4", "Blackjack-v1"]
ODD_MAP = ["FSFHG", "HFFFF", "GFSHS"]  # not square, with several starts and goals
TABLES = [
    ("FrozenLake-v1", {}),
    ("FrozenLake-v1", {"is_slippery": False}),
    ("FrozenLake-v1", {"desc": ODD_MAP, "success_rate": 0.75, "reward_schedule": (5, -3, -0.5)}),
    ("FrozenLake-v1", {"desc": generate_random_map(11, seed=0), "success_rate": 0}),
    ("FrozenLake-v1", {"desc": ["SG"], "success_rate": 1}),
    ("FrozenLake8x8-v1", {}),
    ("CliffWalking-v1", {}),
    ("CliffWalking-v1", {"is_slippery": True}),
    ("Taxi-v4", {}),
    ("Taxi-v4", {"is_rainy": True}),
    ("Taxi-v4", {"is_rainy": True, "rainy_probability": 0.5, "fickle_passenger": True}),
]
STRATA = 120  # every probability in those tables is a multiple of 1/120


def keys(count):
    return jax.random.split(jax.random.key(0), count)


@functools.cache
def stratified_keys():
    """One key for each 120th of [0, 1), by its first uniform draw: counts become exact odds."""
    pool = keys(4000)
    draws = np.asarray(jax.vmap(jax.random.uniform)(pool))
    return pool[abs(draws[:, None] - (np.arange(STRATA) + 0.5) / STRATA).argmin(0)]


def worlds_of(reference, states, fickle=False):
    if hasattr(reference, "decode"):
        parts = np.int32([reference.decode(state) for state in states]).T
        return taxi.World(*parts, np.full(len(states), fickle))
    columns = reference.ncol if hasattr(reference, "ncol") else reference.shape[1]
    return Cell(*np.divmod(np.int32(states), columns))


def step_under_each_key(env, step_keys, worlds, actions):
    """The world, observation, reward and flag, each `[case, key]`."""

    def one(env, key, world, action):
        world, reward, terminated = env.step(key, world, action)
        return world, env.observe(world), reward, terminated

    batched = jax.vmap(jax.vmap(one, (None, 0, None, None)), (None, None, 0, 0))
    return jax.device_get(jax.jit(batched)(env, step_keys, worlds, np.int32(actions)))


def starts(env, count):
    def one(key):
        world = env.reset(key)
        return world, env.observe(world)

    return jax.device_get(jax.jit(jax.vmap(one))(keys(count)))


def assert_drawn_from(samples, odds):
    counts = collections.Counter(samples)
    assert set(counts) == set(odds)
    if len(odds) > 1:
        expected = [chance * counts.total() for chance in odds.values()]
        assert stats.chisquare([counts[outcome] for outcome in odds], expected).pvalue > 1e-3


@pytest.mark.parametrize("id", IDS)
def test_spaces_and_limits(id):
    env, reference = jvec.make(id), gymnasium.make(id)
    assert env.max_steps == reference.spec.max_episode_steps
    assert env.action_space == jvec.Discrete(reference.action_space.n)
    space = reference.observation_space
    if id == "Blackjack-v1":
        assert env.observation_space == tuple(jvec.Discrete(part.n) for part in space)
    else:
        assert env.observation_space == jvec.Discrete(space.n)


@pytest.mark.parametrize(("id", "options"), TABLES)
def test_every_transition(id, options):
    env, reference = jvec.make(id, **options), gymnasium.make(id, **options).unwrapped
    assert env.observation_space.n == len(reference.P)
    states, actions = np.indices((len(reference.P), reference.action_space.n)).reshape(2, -1)
    _, *got = step_under_each_key(env, stratified_keys(), worlds_of(reference, states), actions)
    for state, action, *outcomes in zip(states, actions, *(x.tolist() for x in got), strict=True):
        expected = collections.Counter()
        for chance, *outcome in reference.P[state][action]:
            assert chance * STRATA == pytest.approx(round(chance * STRATA))
            expected[tuple(outcome)] += round(chance * STRATA)
        assert collections.Counter(zip(*outcomes, strict=True)) == expected, (state, action)


@pytest.mark.parametrize(
    ("id", "options"), [*((id, {}) for id in IDS[:4]), ("FrozenLake-v1", {"desc": ODD_MAP})]
)
def test_starts(id, options):
    odds = gymnasium.make(id, **options).unwrapped.initial_state_distrib
    _, obs = starts(jvec.make(id, **options), 30_000)
    assert_drawn_from(obs.tolist(), {state: odds[state] for state in np.flatnonzero(odds)})


def test_taxi_action_mask():
    env, reference = jvec.make("Taxi-v4"), gymnasium.make("Taxi-v4").unwrapped
    masks = jax.jit(jax.vmap(env.action_mask))(worlds_of(reference, range(500)))
    expected = np.array([reference.action_mask(state) for state in range(500)], bool)
    np.testing.assert_array_equal(masks, expected, strict=True)


class Scripted:
    """Stands in for NumPy's generator, with given draws."""

    def __init__(self, uniform=0.0, picks=()):
        self.uniform, self.picks = uniform, iter(picks)

    def random(self):
        return self.uniform

    def choice(self, options):
        return options[next(self.picks)]


@pytest.mark.parametrize("is_rainy", [False, True])
def test_fickle_passenger_in_every_state(is_rainy):
    options = {"fickle_passenger": True, "is_rainy": is_rainy, "rainy_probability": 1 / 3}
    env, reference = jvec.make("Taxi-v4", **options), gymnasium.make("Taxi-v4", **options).unwrapped
    states, actions = np.indices((500, 6)).reshape(2, -1)
    worlds = worlds_of(reference, states, fickle=True)
    world, *got = step_under_each_key(env, keys(400), worlds, actions)
    got = np.stack([*got, world.fickle], -1).astype(int)

    changes = 0
    for state, action, outcomes in zip(states, actions, got, strict=True):
        expected = collections.defaultdict(float)
        for rain, pick in itertools.product([0.1, 0.5, 0.9] if is_rainy else [0.5], range(3)):
            reference.s, reference.fickle_step = state, True
            reference.np_random = Scripted(rain, [pick])
            expected[*reference.step(action)[:3], reference.fickle_step] += 1 / (
                9 if is_rainy else 3
            )
        counts = collections.Counter(map(tuple, outcomes.tolist()))
        assert set(counts) == set(expected), (state, action)
        for outcome, chance in expected.items():  # four standard errors
            assert (
                abs(counts[outcome] / 400 - chance)
                <= 4 * abs(chance * (1 - chance) / 400) ** 0.5 + 1e-9
            )
        changes += not outcomes[:, 3].all()
    assert changes == 4 * 68  # each destination, by each move that no wall blocks


@pytest.mark.parametrize(("options", "chance"), [({}, 0.3), ({"fickle_probability": 0.6}, 0.6)])
def test_fickleness_is_drawn_apart_from_the_start(options, chance):
    world, obs = starts(jvec.make("Taxi-v4", fickle_passenger=True, **options), 30_000)
    states = np.flatnonzero(gymnasium.make("Taxi-v4").unwrapped.initial_state_distrib)
    odds = {(s, f): (chance if f else 1 - chance) / 300 for s in states for f in (False, True)}
    assert_drawn_from(zip(obs.tolist(), world.fickle.tolist(), strict=True), odds)
    assert world.fickle.mean() == pytest.approx(chance, abs=0.01)


def test_a_map_may_be_given_in_any_of_gymnasiums_forms():
    as_bytes = gymnasium.make("FrozenLake-v1", desc=ODD_MAP).unwrapped.desc
    for desc in (ODD_MAP, [list(row) for row in ODD_MAP], as_bytes):
        assert jvec.make("FrozenLake-v1", desc=desc, map_name=None).desc == tuple(ODD_MAP)


@pytest.mark.parametrize(
    ("id", "name", "value"),
    [
        *(
            ("FrozenLake-v1", "desc", desc)
            for desc in ("SFFG", [], ["SF", "G"], [["S", "F"], ["G"]], ["SX"], ["FG"], 4)
        ),
        ("FrozenLake-v1", "map_name", "5x5"),
        ("FrozenLake-v1", "map_name", None),
        ("FrozenLake-v1", "success_rate", 1.1),
        ("FrozenLake-v1", "reward_schedule", (1, 0)),
        ("Taxi-v4", "rainy_probability", -0.1),
        ("Taxi-v4", "fickle_probability", 2),
    ],
)
def test_impossible_options_are_refused(id, name, value):
    with pytest.raises(ValueError, match=f"{name} must"):
        jvec.make(id, **{name: value})


def test_a_misshapen_reward_array_is_refused():
    env = jvec.make("FrozenLake-v1", reward_schedule=np.ones(2))
    with pytest.raises(ValueError, match="reward_schedule must"):
        jvec.step(env, jvec.reset(env, 0), 0)


@pytest.mark.parametrize(("id", "options"), [TABLES[2], TABLES[10]])
@pytest.mark.slow
def test_check_env_with_options(id, options):
    """The catalogue's tests run every check; these options add only draws and arithmetic."""
    jvec.testing.check_env(jvec.make(id, **options), skip=["purity", "vmap", "retracing"])


# Blackjack

CARD_ODDS = {card: count / 13 for card, count in collections.Counter(reference_rules.deck).items()}
LONGEST = [1, 1, 1, 1, 6, 1, 1, 1, 1, 5]  # after two aces, the dealer takes all ten


def hands_of(hands):
    return blackjack.Hand(
        np.int32([sum(hand) for hand in hands]),
        np.array([1 in hand for hand in hands]),
        np.array([reference_rules.is_natural(hand) for hand in hands]),
    )


def table_of(players, dealers):
    return blackjack.World(hands_of(players), hands_of(dealers), np.int32([d[0] for d in dealers]))


def live_hands():
    """One list of cards for each hand that the rules can tell apart."""
    hands = (
        list(cards)
        for size in (2, 3)
        for cards in itertools.combinations_with_replacement(range(1, 11), size)
        if sum(cards) <= 21
    )
    return list({(sum(h), 1 in h, reference_rules.is_natural(h)): h for h in hands}.values())


@pytest.mark.parametrize(
    "options",
    [{}, {"natural": True}, {"sab": False}, {"sab": False, "natural": True}],
    ids=str,
)
def test_blackjack_cases(options):
    env = jvec.make("Blackjack-v1", **options)
    reference = gymnasium.make("Blackjack-v1", **options).unwrapped
    rng, cases = np.random.default_rng(0), []
    for player in live_hands():
        cases += [(player, [5, 6], 1, [card] + [2] * 9) for card in range(1, 11)]
        cases += [(player, [1, 1], 0, [*LONGEST[:-1], card]) for card in range(1, 11)]
        for dealer, action in itertools.product(itertools.product(range(1, 11), repeat=2), (0, 1)):
            cases.append((player, list(dealer), action, rng.integers(1, 11, 10).tolist()))

    expected, after = [], []
    for player, dealer, action, cards in cases:
        reference.player, reference.dealer = list(player), list(dealer)
        reference.np_random = Scripted(picks=[card - 1 for card in cards])
        obs, reward, terminated, *_ = reference.step(action)
        expected.append((*obs, reward, terminated))
        after.append((reference.player, reference.dealer))

    players, dealers, actions, cards = zip(*cases, strict=True)
    world, reward, terminated = jax.jit(jax.vmap(env._play))(
        table_of(players, dealers), np.int32(actions), np.int32(cards)
    )
    got = np.stack([*jax.vmap(env.observe)(world), reward, terminated], -1)
    np.testing.assert_array_equal(got, expected)
    jax.tree.map(np.testing.assert_array_equal, world, table_of(*zip(*after, strict=True)))

    pays_extra = options == {"sab": False, "natural": True}
    assert set(got[:, 3]) == {-1, 0, 1} | ({1.5} if pays_extra else set())
    assert max(len(dealer) for _, dealer in after) == 12
    assert any(sorted(p) == [1, 10] and len(d) > 2 and sum(d) == 21 for p, d in after)


def test_the_dealer_never_needs_more_cards_than_are_drawn():
    @functools.cache
    def most_draws(hand):
        if reference_rules.sum_hand(hand) >= 17:
            return 0
        return 1 + max(most_draws(tuple(sorted((*hand, card)))) for card in CARD_ODDS)

    assert max(map(most_draws, itertools.product(CARD_ODDS, repeat=2))) == blackjack._MOST_DRAWS


def test_blackjack_deal():
    deals = list(itertools.product(CARD_ODDS, repeat=4))
    expected = table_of([deal[:2] for deal in deals], [deal[2:] for deal in deals])
    odds = collections.defaultdict(float)
    for deal, row in zip(deals, np.stack(jax.tree.leaves(expected), -1).tolist(), strict=True):
        odds[tuple(row)] += np.prod([CARD_ODDS[card] for card in deal])
    world, _ = starts(jvec.make("Blackjack-v1"), 400_000)
    assert_drawn_from(map(tuple, np.stack(jax.tree.leaves(world), -1).tolist()), odds)


def test_blackjack_draws():
    """The card that a hit takes, and the total on which the dealer stops."""

    @functools.cache
    def final_odds(hand):
        if reference_rules.sum_hand(hand) >= 17:
            return {reference_rules.sum_hand(hand): 1.0}
        odds = collections.defaultdict(float)
        for card, chance in CARD_ODDS.items():
            for total, rest in final_odds(tuple(sorted((*hand, card)))).items():
                odds[total] += chance * rest
        return odds

    dealers = [(2, 2), (2, 2), (1, 1), (10, 6)]
    worlds = table_of([(2, 3)] * 4, dealers)
    world, *_ = step_under_each_key(jvec.make("Blackjack-v1"), keys(50_000), worlds, [1, 0, 0, 0])
    assert_drawn_from((world.player.points[0] - 5).tolist(), CARD_ODDS)
    for dealer, totals in zip(dealers[1:], blackjack._total(world.dealer)[1:], strict=True):
        assert_drawn_from(totals.tolist(), final_odds(dealer))


@pytest.mark.parametrize("id", IDS)
def test_pictures_differ_when_observations_do(id):
    env = jvec.make(id)
    if id == "Blackjack-v1":
        worlds = table_of([(10, 7), (1, 6), (10, 8), (10, 7)], [(1, 5)] * 3 + [(2, 5)])
    else:
        states = [*range(20), 21, 101] if id == "Taxi-v4" else range(16)
        worlds = worlds_of(gymnasium.make(id).unwrapped, states)
    frames = np.stack([env.render(index(worlds, i)) for i in range(len(worlds[-1]))])
    assert (frames.dtype, frames.shape[3:]) == (np.uint8, (3,))
    assert len({frame.tobytes() for frame in frames}) == len(frames)
