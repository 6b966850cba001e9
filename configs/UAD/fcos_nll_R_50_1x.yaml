# Table 2: a Gaussian with NLL.
_BASE_: fcos_plain_R_50_1x.yaml
MODEL:
  UAD:
    DISTRIBUTION: nll
OUTPUT_DIR: output/fcos_nll_R_50_1x
