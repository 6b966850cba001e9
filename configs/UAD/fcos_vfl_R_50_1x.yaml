# Table 4: the varifocal loss.
_BASE_: fcos_plain_R_50_1x.yaml
MODEL:
  UAD:
    CLASS_LOSS: vfl
    ALPHA: 0.75
OUTPUT_DIR: output/fcos_vfl_R_50_1x
