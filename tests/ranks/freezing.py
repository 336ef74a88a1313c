"""The command line, whose last rank freezes as the ranks read, or sort for a second count."""

import os
import signal
import sys
from pathlib import Path

from distpairs.cli import main
from distpairs.clustering import terms
from distpairs.jobs import shares, vigil
from distpairs.mpi.sharing import Nodes
from distpairs.mpi.team import Team
from distpairs.mpi.world import World, launched_comm
from distpairs.pairs.query import Query

if __name__ == "__main__":
    world, calls = World(launched_comm()), []
    Path(f"{world.rank}.pid").write_text(str(os.getpid()))
    terms.MOST_SHARED_CELLS, Query.on = 0, lambda query, index: None  # a sort for each term
    vigil.SIGNALLED_SECONDS = 0.5
    owner, name, after = Nodes, "spread", 1
    if os.environ["FREEZING_IN"] == "read":
        owner, name, after, shares.MANY_BYTES = Team, "own_rows", 0, 0
    else:
        vigil.PATIENCE_SECONDS, vigil.SLOWNESS = 3, 0
    step = getattr(owner, name)

    def freezing(*arguments):
        if 0 < world.rank == world.size - 1 and len(calls) == after:
            Path("frozen").touch()
            os.kill(os.getpid(), signal.SIGSTOP)
        calls.append(name)
        return step(*arguments)

    setattr(owner, name, freezing)
    sys.exit(main())
