# The development environment that `make` builds in .conda/. It also works with conda and mamba.
name: cornercase
channels:
  - conda-forge
dependencies:
  - python 3.12.*
  - detectron2 0.6.* cpu*
  # With NumPy 1.26, Detectron2 0.6 fails on polygon masks.
  - numpy >=2
  # Earlier releases refuse a COCO file that has no "info" key.
  - pycocotools >=2.0.11
  - py-opencv * headless*
  - av
  - shapely
  - scipy
  - scikit-learn
  - lightgbm
  - pyarrow
  - pandas
  - filelock
  - jinja2
  - matplotlib-base
  - tabulate
  - tqdm
  - huggingface_hub
  - safetensors
  - transformers >=5
  - timm
  - pip
  - setuptools
  - pytest
  - pytest-xdist
  - hypothesis
  - ruff
  - mypy
  - types-pyyaml
  - types-tabulate
