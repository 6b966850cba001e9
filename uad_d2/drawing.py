"""Draw each side's certainty, as in the paper's Figure 3."""

from collections.abc import Sequence

import numpy as np
from detectron2.structures import Instances
from matplotlib import colormaps
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

from .errors import UADError

# Where each side's figure is anchored, so that it lies inside the box: left, top, right, bottom.
_ANCHORS = ("lm", "mt", "rm", "mb")


def draw_certainty(
    image: np.ndarray, instances: Instances, class_names: Sequence[str] | None = None
) -> np.ndarray:
    """A copy of an RGB image with boxes whose sides run from red (unsure) to green (certain).

    Each side shows its certainty in percent, if the box has room. Without `class_names`,
    classes are shown by number.
    """
    if not instances.has("certainty"):
        raise UADError("These predictions have no certainty. They need a UAD with a Gaussian.")
    picture = Image.fromarray(image)
    draw = ImageDraw.Draw(picture)
    size = max(round(max(picture.size) / 80), 11)
    font, line = ImageFont.truetype(findfont("DejaVu Sans"), size), max(size // 6, 2)

    def write(point: tuple[float, float], text: str, color: tuple[int, ...], anchor: str) -> None:
        draw.rectangle(draw.textbbox(point, text, font, anchor, stroke_width=1), "black")
        draw.text(point, text, color, font, anchor)

    # The best detection is drawn last, on top.
    for index in instances.scores.argsort().tolist():
        x1, y1, x2, y2 = instances.pred_boxes.tensor[index].tolist()
        sides = [(x1, y1, x1, y2), (x1, y1, x2, y1), (x2, y1, x2, y2), (x1, y2, x2, y2)]
        certainties = instances.certainty[index].tolist()
        colors = [tuple(map(int, colormaps["RdYlGn"](x, bytes=True)[:3])) for x in certainties]
        for side, color in zip(sides, colors, strict=True):
            draw.line(side, color, line)
        if min(x2 - x1, y2 - y1) >= 3 * size:
            for side, value, anchor in zip(sides, certainties, _ANCHORS, strict=True):
                middle = ((side[0] + side[2]) / 2, (side[1] + side[3]) / 2)
                write(middle, f"{100 * value:.0f}", (255, 255, 255), anchor)
        label = int(instances.pred_classes[index])
        name = class_names[label] if class_names else f"class {label}"
        caption = f"{' '.join(name.split())} {float(instances.scores[index]):.2f}"
        write((x1, max(y1 - line, size)), caption, (255, 255, 255), "lb")
    return np.asarray(picture)
