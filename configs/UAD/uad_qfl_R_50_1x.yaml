# Table 5: UAD with the quality focal loss.
_BASE_: uad_R_50_1x.yaml
MODEL:
  UAD:
    CLASS_LOSS: qfl
OUTPUT_DIR: output/uad_qfl_R_50_1x
