# Table 7: the 2x schedule with multi-scale training.
_BASE_: uad_R_50_2x.yaml
MODEL:
  # These weights hold the pixel deviations in their first layer.
  WEIGHTS: catalog://ImageNetPretrained/FAIR/X-101-64x4d
  RESNETS: {DEPTH: 101, NUM_GROUPS: 64, WIDTH_PER_GROUP: 4, STRIDE_IN_1X1: False}
OUTPUT_DIR: output/uad_X_101_64x4d_2x
