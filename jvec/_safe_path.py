"""Takes the working folder off the path of `python -m jvec`, as the `jvec` command never has it.

Otherwise a `numpy.py` in a run's folder that somebody sent would be imported in place of NumPy.
"""

import os
import sys

_is_command = sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)] in ("jvec", "-mjvec")
_home = os.path.dirname(os.path.dirname(__file__))  # a checkout may be where jvec itself is found
if _is_command and not sys.flags.safe_path and sys.path[0] != _home:
    del sys.path[0]
