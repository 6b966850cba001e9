import site
import sys
from importlib import metadata
from pathlib import Path

from setuptools import find_packages, setup


def keep_installed_numpy() -> list[str]:
    """Hold NumPy at the version that the user's torch and Detectron2 were built against.

    The paths are given because pip hides the target environment from an isolated build.
    """
    paths = [site.getusersitepackages(), *site.getsitepackages()]
    installed = {
        name: found.version
        for name in ("numpy", "scipy", "scikit-learn")
        for found in reversed(list(metadata.distributions(name=name, path=paths)))
    }
    if "numpy" not in installed or "sdist" in sys.argv:
        return []
    # Left alone, pip takes the newest SciPy, and upgrades NumPy if that one asks for it.
    pins = [f"numpy=={installed['numpy']}"] if len(installed) < 3 else []
    # Later releases fail to import beside NumPy 1, without declaring it.
    return [*pins, "pyarrow<26"] if installed["numpy"].startswith("1.") else pins


setup(
    name="cornercase-d2",
    version="0.2.0",
    description="Find where a Detectron2 model is unsure or wrong, without labels",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=["cornercase_d2*", "uad_d2*"]),
    package_data={
        "cornercase_d2": [
            "configs/*.yaml",
            "configs/*/*.yaml",
            "configs/*/*.py",
            "report/templates/*",
        ]
    },
    # torch and Detectron2 are the user's own builds, so they are not listed.
    install_requires=[
        "filelock",
        "jinja2>=3",
        "lightgbm>=4.0",
        "pyarrow>=14",
        "matplotlib>=3.7",
        "pillow>=10.1",
        "scikit-learn>=1.1",
        "scipy>=1.7",
        "tabulate",
        "tqdm",
        *keep_installed_numpy(),
    ],
    extras_require={"timm": ["huggingface_hub", "safetensors"]},
    entry_points={"console_scripts": ["cornercase = cornercase_d2.cli:main"]},
)
