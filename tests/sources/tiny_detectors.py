"""Transformers detectors with random weights, small enough for a test."""

import pytest


def save_detector(folder, names, kind="Detr", change=None, **processing):
    transformers = pytest.importorskip("transformers")
    import torch

    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage3"]
    )
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    config = getattr(transformers, f"{kind}Config")(
        backbone_config=backbone,
        d_model=32,
        num_queries=8,
        init_std=0.3,
        id2label=dict(enumerate(names)),
        **{f"{part}_{key}": x for part in ("encoder", "decoder") for key, x in sizes.items()},
    )
    network = transformers.AutoModelForObjectDetection.from_config(config)
    with torch.no_grad():
        # Boxes near the centre, which touch the labels and come again in an augmented pass.
        network.bbox_predictor.layers[-1].weight *= 0.05
        if change:
            change(network)
    network.save_pretrained(folder)
    processing = {"size": {"shortest_edge": 64, "longest_edge": 128}, **processing}
    getattr(transformers, f"{kind}ImageProcessor")(**processing).save_pretrained(folder)
    return str(folder)
