#!/usr/bin/env python
"""Draw UAD's certainties on images or videos. The same program as `cornercase draw`."""

import sys

from cornercase.cli import main

if __name__ == "__main__":
    sys.exit(main(["draw", *sys.argv[1:]]))
