_BASE_: ../Base-nuImages.yaml
MODEL:
  META_ARCHITECTURE: MCDropoutRCNN
  MC_DROPOUT:
    NUM_SAMPLES: 10
OUTPUT_DIR: output/nuimages_mc_dropout_10_R_50_FPN
