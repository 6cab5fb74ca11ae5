"""Train by self-play, and then meet a perfect player, or OpenSpiel's tree search."""

import collections
import functools
import time
from typing import Any

import jax
import numpy as np
import pyspiel
import tyro

import jvec
from jvec import learn

from harness import print_heading, print_row


def train(id: str, algorithm: str, seed: int) -> tuple[Any, Any, float]:
    started, learner = time.monotonic(), learn.make(id, algorithm)
    state = learner.init(seed)
    for _ in range(-(-learner.total_frames // learner.frames_per_update)):
        state, _ = jax.block_until_ready(learner.update(state))
    return learner, state, time.monotonic() - started


def lines_lost(env: jvec.Env, policy: jvec.Policy, seat: int) -> tuple[int, int]:
    """Lost games and all games, over every sequence of moves that an opponent can make."""

    @functools.cache
    def moved(history: tuple[int, ...]) -> tuple[jvec.State, Any]:
        if not history:
            return jvec.reset(env, 0), None
        return jvec.step(env, moved(history[:-1])[0], [history[-1]] * 2, auto_reset=False)

    results, pending = list[float](), list[tuple[int, ...]]([()])
    while pending:
        state, step = moved(history := pending.pop())
        if step is not None and step.done:
            results.append(float(step.reward[seat]))
        elif len(history) % 2 == seat:
            pending.append((*history, int(jvec.rollout(env, policy, state, 1)[1].action[0, seat])))
        else:
            legal = np.flatnonzero(jvec.action_mask(env, state)[1 - seat])
            pending += [(*history, int(move)) for move in legal]
    return sum(not result >= 0 for result in results), len(results)


def against_mcts(env: jvec.Env, policy: jvec.Policy, games: int) -> collections.Counter[float]:
    """Half of the games from each seat. The rival has 200 simulations, and solves endgames."""
    game = pyspiel.load_game("connect_four")
    judge = pyspiel.RandomRolloutEvaluator(1, 0)
    rival = pyspiel.MCTSBot(game, judge, 2.0, 200, 1000, True, 0, False)
    boards, state = [game.new_initial_state() for _ in range(games)], jvec.reset(env, 0, games)
    while not all(board.is_terminal() for board in boards):
        actions = np.array(jvec.rollout(env, policy, state, 1)[1].action[0])
        for index, board in enumerate(boards):
            if not board.is_terminal():
                if (seat := board.current_player()) != index % 2:
                    actions[index, seat] = rival.step(board)
                board.apply_action(actions[index, seat])
        state, _ = jvec.step(env, state, actions, auto_reset=False)
    return collections.Counter(board.returns()[index % 2] for index, board in enumerate(boards))


def main(only: str = "", seeds: tuple[int, ...] = (0, 1, 2), games: int = 200) -> None:
    """Print a row for each run.

    Args:
        only: Run the cases whose "id algorithm" contains this.
        seeds: Training seeds.
        games: Of Connect Four.
    """
    print_heading("Work", "Seed", "Training, s", "Result")
    for case in ("TicTacToe-v0 ppo", "TicTacToe-v0 alphazero", "ConnectFour-v0 alphazero"):
        for seed in seeds if only in case else ():
            learner, state, seconds = train(*case.split(), seed)  # type: ignore[call-arg, arg-type]
            players = {"": learner}
            if "alphazero" in case:
                players = {
                    "with search: ": learner,
                    "without: ": learner.replace(play_simulations=0),
                }
            for label, player in players.items():
                env, policy = learner.env, player.policy(state)
                if "TicTacToe" in case:
                    seats = (lines_lost(env, policy, seat) for seat in range(2))
                    result = "loses " + " and ".join(f"{lost} of {of}" for lost, of in seats)
                else:
                    counts = against_mcts(env, policy, games)
                    score = (counts[1] + counts[0] / 2) / games
                    result = f"{score:.1%}: +{counts[1]} ={counts[0]} -{counts[-1]}"
                print_row(case, seed, f"{seconds:.0f}", label + result)


if __name__ == "__main__":
    tyro.cli(main)
