# With deformable convolutions; not in the paper. It needs a GPU.
_BASE_: uad_X_101_64x4d_2x.yaml
MODEL:
  RESNETS: {DEFORM_ON_PER_STAGE: [False, True, True, True], DEFORM_MODULATED: True}
OUTPUT_DIR: output/uad_X_101_64x4d_dcn_2x
