# Table 4: the quality focal loss.
_BASE_: fcos_plain_R_50_1x.yaml
MODEL:
  UAD:
    CLASS_LOSS: qfl
OUTPUT_DIR: output/fcos_qfl_R_50_1x
