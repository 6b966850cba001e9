_BASE_: ../Base-nuImages.yaml
MODEL:
  META_ARCHITECTURE: NMSOffRCNN
OUTPUT_DIR: output/nuimages_nms_off_R_50_FPN
