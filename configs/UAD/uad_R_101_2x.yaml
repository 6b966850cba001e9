# Table 7: the 2x schedule with multi-scale training.
_BASE_: uad_R_50_2x.yaml
MODEL:
  WEIGHTS: detectron2://ImageNetPretrained/MSRA/R-101.pkl
  RESNETS: {DEPTH: 101}
OUTPUT_DIR: output/uad_R_101_2x
