#!/usr/bin/env python
"""Train or evaluate a model, with Detectron2's flags. The same program as `cornercase train`."""

import sys

from cornercase.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
