"""Compare kernels with XLA on random programs, one for each seed, until the time is up.

    python tools/fuzz_kernel.py --minutes 60 --first-seed 0

It prints each seed that fails, and exits with 1 if any did. To see one again, add `--count 1`.
Programs run in a worker process, so that a crash or a hang, in XLA's compiler too, costs one seed.
"""

import argparse
import collections
import faulthandler
import itertools
import os
import sys
import time
import traceback
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

_HANG = 600  # seconds for one program
_PROGRAMS_FOR_A_WORKER = 100  # each compiled program holds memory mappings


def try_seed(seed: int) -> str:
    """The outcome. A crash prints Python's stack, which shows whose compiler or code it was in."""
    import random_programs

    from jvec._kernel import Unsupported

    faulthandler.enable()
    faulthandler.dump_traceback_later(_HANG, exit=True)
    try:
        random_programs.check(seed)
    except Unsupported as reason:
        print(f"seed {seed} is refused: {reason}", flush=True)
        return "refused"
    except Exception:
        print(f"seed {seed} failed:\n{traceback.format_exc(-1, chain=False)}", flush=True)
        return "failed"
    return "agreed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--minutes", type=float, default=60, help="the time limit")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, help="stop after this many programs")
    options = parser.parse_args()

    os.environ |= {"JVEC_CACHE": "off", "JVEC_VERIFY": "1", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    start, outcomes = time.monotonic(), collections.Counter[str]()
    seeds = itertools.islice(itertools.count(options.first_seed), options.count)
    seeds = itertools.takewhile(lambda _: time.monotonic() - start < 60 * options.minutes, seeds)
    for first in seeds:
        with ProcessPoolExecutor(1) as worker:
            for seed in itertools.chain([first], itertools.islice(seeds, _PROGRAMS_FOR_A_WORKER)):
                try:
                    outcomes[worker.submit(try_seed, seed).result()] += 1
                except BrokenProcessPool:
                    print(f"seed {seed} crashed", flush=True)
                    outcomes["crashed"] += 1
                    break
    times = f"{time.monotonic() - start:.0f} s ({sum(os.times()[:4]):.0f} s of CPU time)"
    print(f"{outcomes.total()} programs in {times}: {dict(outcomes)}")
    sys.exit("failed" in outcomes or "crashed" in outcomes)


if __name__ == "__main__":
    main()
