import pytest
from support import config, edited

from cornercase_d2 import engine, read_table


@pytest.mark.parametrize(
    "variant",
    [
        {"MODEL.META_ARCHITECTURE": "NMSOffRCNN"},
        {"MODEL.META_ARCHITECTURE": "MCDropoutRCNN"},
        {"MODEL.META_ARCHITECTURE": "MCDropoutRCNN", "MODEL.MC_DROPOUT.NUM_SAMPLES": 100},
    ],
    ids=["nms-off", "10", "100"],
)
def test_a_trained_model_finds_real_objects(shared, tmp_path, variant):
    def keep_a_few(file):
        file["images"] = file["images"][:12]
        ids = {image["id"] for image in file["images"]}
        file["annotations"] = [x for x in file["annotations"] if x["image_id"] in ids]

    data, model = shared / "data/coco12", shared / "models/mask_rcnn_R_18_coco12"
    settings = {
        "MODEL.WEIGHTS": f"{model}.pth",
        "DATASETS.COCO_JSON": [
            edited(["", data / "val_masks.json", str(data / "images")], tmp_path, keep_a_few)
        ],
        "DATASETS.TEST": ["edited"],
        "DATALOADER.NUM_WORKERS": 0,
        "OUTPUT_DIR": str(tmp_path),
    }
    results = engine.evaluate(config(f"{model}.yaml", settings | variant))
    figures = results["corner_cases"]
    assert figures["tp"] >= 8
    assert figures["box_AP50"] == pytest.approx(results["bbox"]["AP50"])
    assert figures["mask_AP50"] == pytest.approx(results["segm"]["AP50"])
    objects = read_table(tmp_path / "inference/edited/objects.parquet")[0].to_pandas()
    assert objects.box_iou_std.max() > 0
    assert objects[objects.category == "TP"].gt_mask_iou.median() > 0.5
