# UAD as its authors ran it: the last row of Tables 5 and 6. The other configs start from this one.
VERSION: 2
MODEL:
  META_ARCHITECTURE: UAD
  WEIGHTS: detectron2://ImageNetPretrained/MSRA/R-50.pkl
  BACKBONE: {NAME: build_uad_resnet_fpn_backbone}
  RESNETS: {DEPTH: 50, OUT_FEATURES: [res3, res4, res5]}
  FPN: {IN_FEATURES: [res3, res4, res5]}
  # For data with many boxes under about 8 pixels, use the default of 2.0.
  UAD: {PRIOR_OFFSET: 0.0}
DATASETS:
  TRAIN: [coco_2017_train]
  TEST: [coco_2017_val]
INPUT:
  MIN_SIZE_TRAIN: [800]
SOLVER:
  IMS_PER_BATCH: 16
  BASE_LR: 0.01
  STEPS: [60000, 80000]
  MAX_ITER: 90000
OUTPUT_DIR: output/uad_R_50_1x
