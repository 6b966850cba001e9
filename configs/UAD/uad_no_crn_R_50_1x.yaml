# Tables 4 and 6: NPLL and UFL, without the CRN.
_BASE_: uad_R_50_1x.yaml
MODEL:
  UAD:
    CRN: {ENABLED: False}
OUTPUT_DIR: output/uad_no_crn_R_50_1x
