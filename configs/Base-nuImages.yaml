# Mask R-CNN R50-FPN for the paper's 17 classes, fine-tuned from the model zoo's COCO weights.
# The schedule, about 13 epochs, is ours. To evaluate, set MODEL.WEIGHTS to the trained checkpoint.
_BASE_: Base-Mask-RCNN-R50-FPN.yaml
MODEL:
  ROI_HEADS: {NUM_CLASSES: 17}
DATASETS:
  HOLD_OUT: [[nuimages_train, 0.1]]
  TRAIN: [nuimages_train_rest]
  TEST: [nuimages_train_fit, nuimages_val]
DATALOADER:
  FILTER_EMPTY_ANNOTATIONS: False
INPUT:
  MASK_FORMAT: bitmask
  MIN_SIZE_TRAIN: [720, 780, 840, 900]
  MAX_SIZE_TRAIN: 1600
  MIN_SIZE_TEST: 900
  MAX_SIZE_TEST: 1600
SOLVER:
  STEPS: [33000, 45000]
  MAX_ITER: 50000
