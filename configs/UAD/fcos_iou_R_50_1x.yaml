# Table 4: an IoU branch.
_BASE_: fcos_plain_R_50_1x.yaml
MODEL:
  UAD:
    QUALITY_BRANCH: iou
OUTPUT_DIR: output/fcos_iou_R_50_1x
