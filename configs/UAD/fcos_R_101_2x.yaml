# The FCOS baseline, with centerness.
_BASE_: uad_R_101_2x.yaml
MODEL:
  UAD: {DISTRIBUTION: dirac, CLASS_LOSS: focal, CRN: {ENABLED: False},
        QUALITY_BRANCH: centerness, BOX_WEIGHTING: centerness}
OUTPUT_DIR: output/fcos_R_101_2x
