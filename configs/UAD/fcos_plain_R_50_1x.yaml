# FCOS with no quality estimate: the first row of Tables 2, 4 and 6.
_BASE_: uad_R_50_1x.yaml
MODEL:
  UAD:
    DISTRIBUTION: dirac
    CLASS_LOSS: focal
    CRN: {ENABLED: False}
OUTPUT_DIR: output/fcos_plain_R_50_1x
