# The FCOS baseline, with centerness.
_BASE_: uad_X_101_64x4d_2x.yaml
MODEL:
  UAD: {DISTRIBUTION: dirac, CLASS_LOSS: focal, CRN: {ENABLED: False},
        QUALITY_BRANCH: centerness, BOX_WEIGHTING: centerness}
OUTPUT_DIR: output/fcos_X_101_64x4d_2x
