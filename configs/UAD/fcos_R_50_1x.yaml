# Table 4: FCOS with its centerness branch.
_BASE_: fcos_plain_R_50_1x.yaml
MODEL:
  UAD:
    QUALITY_BRANCH: centerness
    BOX_WEIGHTING: centerness
OUTPUT_DIR: output/fcos_R_50_1x
