"""Time the nuImages reader on a generated train split, and weigh what a data worker adds.

python benchmarks/nuimages_loading.py SCRATCH_DIR
"""

import sys
import time
from pathlib import Path

from detectron2.data import DatasetFromList
from detectron2.utils.file_io import PathManager
from nuimages_tree import write_tree
from torch.utils.data import DataLoader, Dataset

from cornercase.io.records import Record, bulk_loading
from cornercase_d2.data.nuimages import load_nuimages
from cornercase_d2.data.records import SharedRecords


def private_megabytes() -> float:
    """What this process holds in memory, without shared memory and files."""
    lines = Path("/proc/self/smaps").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty:")) / 1024


def weigh(batch: list[Record]) -> float:
    return private_megabytes()


def worker_megabytes(records: Dataset, start_method: str) -> float:
    """The mean over two workers, once each has read half of the records."""
    options = {"num_workers": 2, "multiprocessing_context": start_method}
    return sum(list(DataLoader(records, 1000, collate_fn=weigh, **options))[-2:]) / 2  # type: ignore[arg-type]


def main(root: Path) -> None:
    if not (root / "v1.0-train").exists():
        with bulk_loading():
            write_tree(root, "train", images=67_279, objects=560_000)
    megabytes = sum(path.stat().st_size for path in root.glob("v1.0-train/*")) / 2**20
    PathManager.set_logging(False)
    start = time.perf_counter()
    records = load_nuimages("train", root=root)
    print(f"Loaded {megabytes:.0f} MB of tables in {time.perf_counter() - start:.1f} s")
    stores = {x.__name__: (x(records), x(records[:2000])) for x in (SharedRecords, DatasetFromList)}
    del records
    for name, (whole, few) in stores.items():
        for method in ("fork", "spawn"):
            added = worker_megabytes(whole, method) - worker_megabytes(few, method)
            print(f"{name}, {method}: a worker holds {added:.0f} MB more than with 2,000 images")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
