# Table 7: the 2x schedule with multi-scale training.
_BASE_: uad_R_50_2x.yaml
MODEL:
  WEIGHTS: detectron2://ImageNetPretrained/FAIR/X-101-32x8d.pkl
  PIXEL_STD: [57.375, 57.120, 58.395]
  RESNETS: {DEPTH: 101, NUM_GROUPS: 32, WIDTH_PER_GROUP: 8, STRIDE_IN_1X1: False}
OUTPUT_DIR: output/uad_X_101_32x8d_2x
