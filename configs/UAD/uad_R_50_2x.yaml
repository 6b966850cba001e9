# Table 7: the 2x schedule with multi-scale training.
_BASE_: uad_R_50_1x.yaml
INPUT:
  MIN_SIZE_TRAIN: [640, 672, 704, 736, 768, 800]
SOLVER:
  STEPS: [120000, 160000]
  MAX_ITER: 180000
OUTPUT_DIR: output/uad_R_50_2x
