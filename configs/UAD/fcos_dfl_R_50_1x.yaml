# Table 2: a general distribution with DFL.
_BASE_: fcos_plain_R_50_1x.yaml
MODEL:
  UAD:
    DISTRIBUTION: dfl
OUTPUT_DIR: output/fcos_dfl_R_50_1x
