# Table 7, with deformable convolutions. It needs a GPU.
_BASE_: uad_X_101_32x8d_2x.yaml
MODEL:
  RESNETS: {DEFORM_ON_PER_STAGE: [False, True, True, True], DEFORM_MODULATED: True}
OUTPUT_DIR: output/uad_X_101_32x8d_dcn_2x
