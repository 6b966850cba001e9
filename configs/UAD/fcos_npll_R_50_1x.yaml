# Tables 2 and 6: a Gaussian with NPLL.
_BASE_: fcos_plain_R_50_1x.yaml
MODEL:
  UAD:
    DISTRIBUTION: npll
OUTPUT_DIR: output/fcos_npll_R_50_1x
