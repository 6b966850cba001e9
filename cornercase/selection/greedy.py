"""Spend a budget on the best images, without spending it on one class or one scene.

Shape letters:
    N: images    G: groups, such as classes    E: the embedding's size
"""

import numpy as np
from scipy.sparse import csr_matrix

from ..method.embedding import LOOK_ALIKE, max_similarity

# From this cosine with a chosen image on, an image is worth less.
_SIMILAR = 0.8
_LOOK_ALIKE_WORTH = 1e-6
_BLOCK = 4096


def choose(
    values: csr_matrix, vectors: np.ndarray, budget: int, barred: np.ndarray, balance: float
) -> list[int]:
    """Up to `budget` rows, each the one that adds most to those before it.

    Gains only fall, so the last ones that were computed bound them. Each round therefore looks
    closely at just a block of the best.

    Args:
        values: (N, G), what each image holds for each group.
        vectors: (N, E) unit embeddings.
        barred: embeddings whose look-alikes are never chosen.
        balance: a group with the share s of the value on offer counts 1 / (1 + balance * s).
    """
    count = values.shape[0]
    totals = np.asarray(values.sum(1)).ravel()
    on_offer = max(float(np.sort(totals)[::-1][:budget].sum()), 1e-30)
    # Images of no value still fill a budget, with those that look least like the others first.
    floor = 1e-9 * totals.max(initial=1e-20)
    taken = np.zeros(values.shape[1])
    similarity, compared = np.zeros(count, np.float32), np.full(count, -1)
    is_open, chosen = np.ones(count, bool), list[int]()

    def gains(rows: csr_matrix, nearest: np.ndarray, still_open: np.ndarray) -> np.ndarray:
        novelty = np.clip((LOOK_ALIKE - nearest) / (LOOK_ALIKE - _SIMILAR), 0, 1, dtype=np.float64)
        novelty += _LOOK_ALIKE_WORTH * (1.001 - nearest)
        worth = rows @ (1 / (1 + balance * taken / on_offer)) + floor
        return np.where(still_open, worth * novelty, -1)

    while len(chosen) < budget and is_open.any():
        bounds = gains(values, similarity, is_open)
        block, rest = np.arange(count), -1.0
        if count > _BLOCK:
            order = np.argpartition(-bounds, _BLOCK)
            block, rest = np.sort(order[:_BLOCK]), bounds[order[_BLOCK]]
        block = block[is_open[block]]
        fresh = block[compared[block] < 0]
        is_open[fresh] = max_similarity(vectors[fresh], barred) < LOOK_ALIKE
        own, rows, still_open = vectors[block], values[block], is_open[block]
        unseen = vectors[chosen[max(compared[block].min(), 0) :]]
        nearest = np.maximum(similarity[block], max_similarity(own, unseen))
        while len(chosen) < budget:
            current = gains(rows, nearest, still_open)
            best = int(current.argmax())
            if not still_open[best] or current[best] < rest:
                break
            chosen.append(int(block[best]))
            still_open[best] = False
            entries = slice(*rows.indptr[best : best + 2])
            taken[rows.indices[entries]] += rows.data[entries]
            np.maximum(nearest, own @ own[best], out=nearest)
        similarity[block], is_open[block], compared[block] = nearest, still_open, len(chosen)
    return chosen
