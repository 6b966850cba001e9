# A small model and a short schedule for a CPU. Give it your data sets and NUM_CLASSES.
_BASE_: uad_R_50_1x.yaml
MODEL:
  # python tools/convert_timm.py timm/resnet18.a1_in1k output/resnet18.pth
  WEIGHTS: output/resnet18.pth
  PIXEL_MEAN: [123.675, 116.280, 103.530]
  PIXEL_STD: [58.395, 57.120, 57.375]
  # UAD learns classes only once its boxes are good, so many cheap steps beat a trained backbone.
  BACKBONE: {FREEZE_AT: 5}
  RESNETS: {DEPTH: 18, RES2_OUT_CHANNELS: 64, STRIDE_IN_1X1: False}
  FPN: {OUT_CHANNELS: 64, NORM: GN}
  UAD: {PRIOR_OFFSET: 2.0}
INPUT:
  FORMAT: RGB
  MIN_SIZE_TRAIN: [160, 192, 224]
  MAX_SIZE_TRAIN: 288
  MIN_SIZE_TEST: 224
  MAX_SIZE_TEST: 320
DATALOADER:
  NUM_WORKERS: 0
SOLVER:
  IMS_PER_BATCH: 4
  BASE_LR: 0.0075
  WARMUP_ITERS: 100
  STEPS: [5000, 5900]
  MAX_ITER: 6400
  AMP: {ENABLED: True}
OUTPUT_DIR: output/uad_R_18_small
