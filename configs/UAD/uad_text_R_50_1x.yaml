# UAD as the paper's text describes it, where that differs from what its authors ran.
_BASE_: uad_R_50_1x.yaml
MODEL:
  UAD:
    UNCERTAINTY_IS: std  # Section 3.1
    CENTER_RADIUS: 0.0  # Section 3.1: every location inside a box
    DENSITY_FLOOR: 0.0  # Eq. 5
    IOU_SMOOTHING: 0.0
    CRN: {BIAS: False, DETACH: False}  # Eq. 6
    BOX_WEIGHTING: none  # Eq. 8
    SQRT_SCORE: False  # Section 3.3
OUTPUT_DIR: output/uad_text_R_50_1x
