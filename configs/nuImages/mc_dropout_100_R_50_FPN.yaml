_BASE_: ../Base-nuImages.yaml
MODEL:
  META_ARCHITECTURE: MCDropoutRCNN
  MC_DROPOUT:
    NUM_SAMPLES: 100
OUTPUT_DIR: output/nuimages_mc_dropout_100_R_50_FPN
