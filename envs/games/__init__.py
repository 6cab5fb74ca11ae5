"""Games for two who take turns, equal to OpenSpiel's."""

from jvec.envs._ids import Ids
from jvec.envs.games.go import Go
from jvec.envs.games.hex import Hex
from jvec.envs.games.in_a_row import ConnectFour, TicTacToe
from jvec.envs.games.kuhn_poker import KuhnPoker
from jvec.envs.games.leduc_poker import LeducPoker
from jvec.envs.games.othello import Othello

IDS: Ids = {
    "TicTacToe-v0": (TicTacToe, {}),
    "ConnectFour-v0": (ConnectFour, {}),
    "Othello-v0": (Othello, {}),
    "Hex-v0": (Hex, {}),
    "Go9x9-v0": (Go, {}),
    "KuhnPoker-v0": (KuhnPoker, {}),
    "LeducPoker-v0": (LeducPoker, {}),
}
