"""The games against OpenSpiel."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pyspiel
import pytest
from scipy import stats

import jvec

from helpers import index

BOARDS = {
    "TicTacToe-v0": "tic_tac_toe",
    "ConnectFour-v0": "connect_four",
    "Othello-v0": "othello",
    "Hex-v0": "hex(board_size=11)",
    "Go9x9-v0": "go(board_size=9,komi=7.5)",
}
POKER = {"KuhnPoker-v0": "kuhn_poker", "LeducPoker-v0": "leduc_poker"}
WORLDS = 256


def stones_of(id, theirs):
    """`[seat, row, column]`, from the reference's picture of the board."""
    lines = str(theirs).lower().splitlines()
    if id == "Go9x9-v0":
        lines = [line[3:] for line in lines if line[:2].strip().isdigit()][::-1]
    if id == "Othello-v0":
        lines = [line for line in lines if line[:1].isdigit()]
    marks = ("xyzw", "opq") if id == "Hex-v0" else ("x", "o")
    cells = [[mark for mark in line if mark in "".join(marks) + ".+-"] for line in lines]
    return np.array([np.isin([row for row in cells if row], list(own)) for own in marks])


def replay(id, scripts):
    """Play each script, and then random moves to the end, beside the reference."""
    env, game = jvec.make(id), pyspiel.load_game(BOARDS[id])
    state, random = jvec.reset(env, 0, WORLDS), np.random.default_rng(0)
    games = [game.new_initial_state() for _ in range(WORLDS)]
    for t in range(game.max_game_length() + 1):
        looks = (look(env, state) for look in (jvec.observe, jvec.action_mask, jvec.acting))
        obs, mask, acting = map(np.asarray, looks)
        actions = np.full((WORLDS, 2), -7)  # out of turn, so ignored
        for i, theirs in enumerate(games):
            assert acting[i].tolist() == [theirs.current_player() == seat for seat in range(2)]
            if theirs.is_terminal():
                continue
            for seat in range(2):
                assert np.flatnonzero(mask[i, seat]).tolist() == theirs.legal_actions(seat)
            if (t + i) % 16 == 0:
                stones = stones_of(id, theirs)
                np.testing.assert_array_equal(obs[i, :, ..., 0], stones)
                np.testing.assert_array_equal(obs[i, :, ..., 1], stones[::-1])
                assert (acting[i] == obs[i, :, ..., 2].T).all()
            script = scripts[i] if i < len(scripts) else ()
            legal = theirs.legal_actions()
            move = script[t] if t < len(script) else legal[random.integers(len(legal))]
            assert move in legal
            actions[i, theirs.current_player()] = move
            theirs.apply_action(move)
        state, step = jvec.step(env, state, actions, auto_reset=False)
        assert step.done.tolist() == [theirs.is_terminal() for theirs in games]
        assert step.episode_return.tolist() == [theirs.returns() for theirs in games]
        if step.done.all():
            assert not step.truncated.any()
            return games
    raise AssertionError("a game outlasted the reference's limit")


def lengths_and_results(games):
    return [(len(theirs.history()), theirs.returns()[0]) for theirs in games]


def test_connect_four():
    across, diagonal = [0, 0, 1, 1, 2, 2, 3], [0, 1, 1, 2, 2, 3, 2, 3, 3, 6, 3]
    round_the_edge = [5, 3, 6, 3, 0, 3, 1]  # bits in a row, but not a line
    full = [*[0, 1] * 3, *[1, 0] * 3, *[2, 3] * 3, *[3, 2] * 3, *[4, 5] * 3, *[5, 4] * 3, *[6] * 6]
    scripts = [across, diagonal, [6 - move for move in diagonal], full, round_the_edge]
    results = lengths_and_results(replay("ConnectFour-v0", scripts))
    assert results[:4] == [(7, 1), (11, 1), (11, 1), (42, 0)]


def test_othello():
    wipe_out = [44, 29, 20, 45, 38, 43, 52, 37, 34]
    games = replay("Othello-v0", [wipe_out])
    assert lengths_and_results(games)[0] == (9, 1)
    assert any(64 in theirs.history() for theirs in games)  # a forced pass
    assert {theirs.returns()[0] for theirs in games} == {-1, 0, 1}


def test_hex():
    def alternate(first, second):
        return [move for pair in zip(first, second, strict=True) for move in pair]

    column, other_column = range(0, 121, 11), range(5, 121, 11)
    short_diagonal, long_diagonal = range(10, 111, 10), range(0, 121, 12)
    scripts = [
        alternate(column, other_column)[:-1],
        alternate(range(11), range(110, 121)),  # each along the same kind of line
        [*alternate(short_diagonal[:-1], range(10)), 110],
        alternate(long_diagonal, [*range(1, 11), 23]),
    ]
    results = lengths_and_results(replay("Hex-v0", scripts))
    assert results[:3] == [(21, 1), (22, -1), (21, 1)]
    assert results[3][0] > 22  # those cells do not touch


def test_go():
    ko = [1, 2, 9, 12, 19, 20, 11, 10]  # white takes at 10, and black may not take back at 11
    # Black gives up two stones and takes one back, which repeats the board.
    superko = [3, 9, 11, 10, 0, 81, 1, 2, 1, 81, 0]
    suicide = [1, 81, 9]  # white may not play at 0
    scripts = [[81, 81], [40, 81, 81], ko, [*ko, 60, 61, 11], suicide, superko]
    games = replay("Go9x9-v0", scripts)
    results = lengths_and_results(games)
    assert results[:2] == [(2, -1), (3, 1)]
    assert max(results)[0] == 162  # the move limit
    assert results[5] == (11, 0)


def test_the_whole_tree_of_tic_tac_toe():
    env, size = jvec.make("TicTacToe-v0"), 9 * 1520  # the widest level
    start = jvec.reset(env, 0, size)
    level, worlds, seen = [pyspiel.load_game("tic_tac_toe").new_initial_state()], start.world, 1
    while level:
        moves = [(i, move) for i, theirs in enumerate(level) for move in theirs.legal_actions()]
        parents, actions = np.resize(moves, (size, 2)).T
        state = start.replace(world=index(worlds, parents))
        state, step = jvec.step(env, state, np.stack([actions] * 2, 1), auto_reset=False)
        step, mask, children = index(step, ...), np.asarray(jvec.action_mask(env, state)), {}
        for row, (i, move) in enumerate(moves):
            child = level[i].child(move)
            assert (step.done[row], list(step.reward[row])) == (
                child.is_terminal(),
                child.returns(),
            )
            assert [list(np.flatnonzero(x)) for x in mask[row]] == [
                child.legal_actions(0),
                child.legal_actions(1),
            ]
            children[str(child)] = row, child
        for row, child in children.values():
            assert (step.next_obs[row, ..., 0] == stones_of("TicTacToe-v0", child)).all()
        seen += len(children)
        going = [(row, child) for row, child in children.values() if not child.is_terminal()]
        level, worlds = [child for _, child in going], index(state.world, [row for row, _ in going])
    assert seen == 5478


@pytest.mark.parametrize(("id", "endings"), [("KuhnPoker-v0", 30), ("LeducPoker-v0", 5520)])
def test_the_whole_tree_of_poker(id, endings):
    """Observations equal OpenSpiel's information states, which hold no hidden card."""
    env, game, size = jvec.make(id), pyspiel.load_game(POKER[id]), 8192
    start, root = jvec.reset(env, 0, size), game.new_initial_state()
    level = [
        root.child(a).child(b) for a in root.legal_actions() for b in root.child(a).legal_actions()
    ]
    cards = np.resize([theirs.history() for theirs in level], (size, 2)).astype(np.int32)
    worlds, ended = start.world._replace(cards=cards), 0
    while level:
        state = start.replace(world=index(worlds, np.arange(size) % len(level)))
        obs, mask = np.asarray(jvec.observe(env, state)), np.asarray(jvec.action_mask(env, state))
        for i, theirs in enumerate(level):
            for seat in range(2):
                assert obs[i, seat].tolist() == theirs.information_state_tensor(seat)
                assert np.flatnonzero(mask[i, seat]).tolist() == theirs.legal_actions(seat)
        moves = [(i, move) for i, theirs in enumerate(level) for move in theirs.legal_actions()]
        assert len(moves) <= size
        parents, actions = np.resize(moves, (size, 2)).T
        state = start.replace(world=index(worlds, parents))
        state, step = jvec.step(env, state, np.stack([actions] * 2, 1), auto_reset=False)
        step, worlds, going = index(step, ...), index(state.world, ...), []
        for row, (i, move) in enumerate(moves):
            child = level[i].child(move)
            assert (step.done[row], list(step.reward[row])) == (
                child.is_terminal(),
                child.returns(),
            )
            ended += child.is_terminal()
            if child.is_chance_node():
                assert worlds.public[row] in child.legal_actions()
                going += [(row, child.child(card)) for card in child.legal_actions()]
            elif not child.is_terminal():
                going.append((row, child))
        level, worlds = [child for _, child in going], index(worlds, [row for row, _ in going])
        if id == "LeducPoker-v0":
            public = [max(theirs.public_card(), -1) for theirs in level]
            worlds = worlds._replace(public=np.array(public, np.int32))
    assert ended == endings


@pytest.mark.parametrize(("id", "deals"), [("KuhnPoker-v0", 6), ("LeducPoker-v0", 120)])
def test_every_deal_is_as_likely(id, deals):
    env = jvec.make(id)
    state, step = jvec.reset(env, 0, 8192), functools.partial(jvec.step, auto_reset=False)
    for _ in range(2):
        state, _ = step(env, state, np.ones((8192, 2), int))
    cards = np.column_stack([state.world.cards, getattr(state.world, "public", 0 * state.t)])
    counts = np.unique(cards, axis=0, return_counts=True)[1]
    assert len(counts) == deals
    assert stats.chisquare(counts).pvalue > 1e-3


def test_komi_decides_a_close_game():
    def result(komi):
        env = jvec.make("Go9x9-v0", komi=komi)
        state = jvec.reset(env, 0, WORLDS)
        for _ in range(2):
            state, step = jvec.step(env, state, jnp.full((WORLDS, 2), 81), auto_reset=False)
        return jax.device_get(step.reward)[0].tolist()

    assert [result(komi) for komi in (-0.5, 0, 0.5)] == [[1, -1], [0, 0], [-1, 1]]
