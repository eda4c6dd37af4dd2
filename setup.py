"""Builds the compiled core. Everything else is in pyproject.toml."""

from glob import glob

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = "src/tallybayes/kernels"


def extension(name: str, folder: str, *shared: str) -> Extension:
    """A module made of its bindings, every C file in its folder, and those that it shares."""
    return Extension(
        f"tallybayes.kernels.{name}",
        [f"{KERNELS}/{name}.pyx", *shared, *sorted(glob(f"{KERNELS}/{folder}/*.c"))],
        include_dirs=[KERNELS, f"{KERNELS}/{folder}"],
        depends=sorted(glob(f"{KERNELS}/**/*.h", recursive=True)),
        # No -march=native and no -ffast-math: wheels must run anywhere, and NaN means missing.
        extra_compile_args=["-O3", "-g0", "-fopenmp-simd", "-fno-math-errno", "-fvisibility=hidden"],
    )


setup(
    ext_modules=cythonize([extension("_core", "text", f"{KERNELS}/base.c"), extension("_arrays", "arrays")])
)
