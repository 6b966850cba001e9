"""The share of `cornercase mine`'s wall time, imports included, in which the model is busy.

python benchmarks/mining_load.py INPUT --output DIR [the other arguments of mine]
"""

import sys
import time
from collections.abc import Callable
from typing import Any


def main() -> None:
    started = time.perf_counter()
    from timing import clock

    from cornercase import cli
    from cornercase_d2.source import SamplerSource

    imported, busy = time.perf_counter(), 0.0

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            nonlocal busy
            start = clock()
            result = function(*args)
            busy += clock() - start
            return result

        return call

    for name in "sample", "summarize":
        setattr(SamplerSource, name, timed(getattr(SamplerSource, name)))
    if cli.main(["mine", *sys.argv[1:]]) == 0:
        wall = time.perf_counter() - started
        print(f"Busy for {busy:.1f} of {wall:.1f} s: {busy / wall:.1%}.")
        print(f"Imports took {imported - started:.1f} s.")


if __name__ == "__main__":
    main()
