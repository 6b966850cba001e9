# The model zoo's Mask R-CNN R50-FPN 3x on COCO, with its trained weights.
# To train from ImageNet instead: MODEL.WEIGHTS detectron2://ImageNetPretrained/MSRA/R-50.pkl
VERSION: 2
MODEL:
  WEIGHTS: detectron2://COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x/137849600/model_final_f10217.pkl
  MASK_ON: True
  BACKBONE: {NAME: build_resnet_fpn_backbone}
  RESNETS: {DEPTH: 50, OUT_FEATURES: [res2, res3, res4, res5]}
  FPN: {IN_FEATURES: [res2, res3, res4, res5]}
  ANCHOR_GENERATOR: {SIZES: [[32], [64], [128], [256], [512]]}
  RPN:
    IN_FEATURES: [p2, p3, p4, p5, p6]
    PRE_NMS_TOPK_TRAIN: 2000
    POST_NMS_TOPK_TRAIN: 1000
    PRE_NMS_TOPK_TEST: 1000
    POST_NMS_TOPK_TEST: 1000
  ROI_HEADS: {NAME: StandardROIHeads, IN_FEATURES: [p2, p3, p4, p5]}
  ROI_BOX_HEAD: {NAME: FastRCNNConvFCHead, NUM_FC: 2, POOLER_RESOLUTION: 7}
  ROI_MASK_HEAD: {NUM_CONV: 4}
DATASETS:
  HOLD_OUT: [[coco_2017_train, 0.1], [coco_2017_val, 0.5]]
  TRAIN: [coco_2017_train_rest]
  # The zoo's weights have seen all of train, so their decision function is fitted on
  # coco_2017_val_fit. After training from ImageNet, fit it on coco_2017_train_fit.
  TEST: [coco_2017_val]
INPUT:
  MIN_SIZE_TRAIN: [640, 672, 704, 736, 768, 800]
SOLVER:
  IMS_PER_BATCH: 16
  BASE_LR: 0.02
  STEPS: [210000, 250000]
  MAX_ITER: 270000
