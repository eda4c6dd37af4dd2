"""Builds the compiled core. Everything else is in pyproject.toml."""

from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = "src/tallybayes/kernels"


def extension(bindings: str) -> Extension:
    """The module `_name`: its bindings, the C files in the folder `name`, and what all modules share."""
    name = Path(bindings).stem
    folder = f"{KERNELS}/{'text' if name == '_core' else name.removeprefix('_')}"
    return Extension(
        f"tallybayes.kernels.{name}",
        [bindings, f"{KERNELS}/base.c", *sorted(glob(f"{folder}/*.c"))],
        include_dirs=[KERNELS, folder],
        depends=sorted(glob(f"{KERNELS}/*.h") + glob(f"{folder}/*.h")),
        # No -march=native and no -ffast-math: wheels must run anywhere, and NaN means missing.
        extra_compile_args=["-O3", "-g0", "-fopenmp-simd", "-fno-math-errno", "-fvisibility=hidden"],
    )


setup(ext_modules=cythonize([extension(bindings) for bindings in sorted(glob(f"{KERNELS}/_*.pyx"))]))
