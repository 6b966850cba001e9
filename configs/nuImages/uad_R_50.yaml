# UAD for the same classes, data and schedule as the other nuImages configs, from ImageNet.
_BASE_: ../UAD/uad_R_50_1x.yaml
MODEL:
  UAD: {NUM_CLASSES: 17, PRIOR_OFFSET: 2.0}
DATASETS:
  HOLD_OUT: [[nuimages_train, 0.1]]
  TRAIN: [nuimages_train_rest]
  TEST: [nuimages_val]
DATALOADER:
  FILTER_EMPTY_ANNOTATIONS: False
INPUT:
  MIN_SIZE_TRAIN: [720, 780, 840, 900]
  MAX_SIZE_TRAIN: 1600
  MIN_SIZE_TEST: 900
  MAX_SIZE_TEST: 1600
SOLVER:
  STEPS: [33000, 45000]
  MAX_ITER: 50000
OUTPUT_DIR: output/nuimages_uad_R_50
