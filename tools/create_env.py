"""Install environment.yml into a folder, with no conda on the machine. `make` runs this."""

import asyncio
import os
import sys
from pathlib import Path

import rattler
import yaml


async def create(spec_file: Path, prefix: Path) -> None:
    spec = yaml.safe_load(spec_file.read_text())
    packages = await rattler.solve(
        spec["channels"], spec["dependencies"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, target_prefix=prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2]).resolve()))
    # rattler's threads can abort the interpreter while it shuts down, after the work is done.
    os._exit(0)
