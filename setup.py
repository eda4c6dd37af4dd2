"""Builds the compiled core. Everything else is in pyproject.toml."""

from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = "src/tallybayes/kernels"


def extension(name: str, *c_files: str) -> Extension:
    return Extension(
        f"tallybayes.kernels.{name}",
        [f"{KERNELS}/{file}" for file in (f"{name}.pyx", *c_files)],
        include_dirs=[KERNELS],
        depends=sorted(glob(f"{KERNELS}/*.h")),
        # No -march=native and no -ffast-math: wheels must run anywhere, and NaN means missing.
        extra_compile_args=["-O3", "-g0", "-fopenmp-simd", "-fno-math-errno", "-fvisibility=hidden"],
    )


core = extension("_core", "base.c", "fold.c", "tokens.c", "keys.c", "counts.c", "weights.c", "formulas.c")
arrays = extension("_arrays", "matrix.c", "moments.c", "dense.c", "sparse.c", "categories.c")
setup(ext_modules=cythonize([core, arrays]))
