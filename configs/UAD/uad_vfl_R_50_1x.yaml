# Table 5: UAD with the varifocal loss.
_BASE_: uad_R_50_1x.yaml
MODEL:
  UAD:
    CLASS_LOSS: vfl
    ALPHA: 0.75
OUTPUT_DIR: output/uad_vfl_R_50_1x
