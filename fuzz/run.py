"""Build the kernels with AddressSanitizer and UBSan under build/fuzz, and run targets.py on them."""

import argparse
import contextlib
import os
import random
import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[1]
SCRATCH = ROOT / "build" / "fuzz"
SANITISE = ["-O1", "-g1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
# The first is the code that users run. The second has no vector paths, and its long strings collide.
BUILDS = {"native": [], "portable": ["-DTB_PORTABLE", "-DTB_WEAK_HASH"]}


def build(name: str) -> Path:
    """Compile setup.py's extensions in a copy of the package, and return the folder to import from."""
    source = SCRATCH / name / "src"
    # Copies keep their times, so Cython and the check below skip what has not changed.
    shutil.copytree(ROOT / "src", source, ignore=shutil.ignore_patterns("*.so", "_*.c"), dirs_exist_ok=True)
    with contextlib.chdir(source.parent), mock.patch("setuptools.setup") as setup:
        runpy.run_path(str(ROOT / "setup.py"))
        compilers = []
        for extension in setup.call_args.kwargs["ext_modules"]:
            library = source / (extension.name.replace(".", "/") + sysconfig.get_config_var("EXT_SUFFIX"))
            inputs = [__file__, ROOT / "setup.py", *extension.sources, *extension.depends]
            if library.exists() and library.stat().st_mtime > max(map(os.path.getmtime, inputs)):
                continue
            print(f"Compiling {extension.name} ({name})", flush=True)
            includes = [f"-I{folder}" for folder in (*extension.include_dirs, sysconfig.get_path("include"))]
            flags = ["-shared", "-fPIC", "-DNDEBUG", *extension.extra_compile_args, *SANITISE, *BUILDS[name]]
            compilers.append(subprocess.Popen(["gcc", *flags, *includes, *extension.sources, "-o", library]))
        if sum(compiler.wait() != 0 for compiler in compilers):
            sys.exit(f"The {name} build does not compile.")
    return source


def environment(source: Path) -> dict[str, str]:
    # Python is not C++, so the sanitiser finds no exceptions to intercept unless their runtime is preloaded.
    libraries = [
        subprocess.check_output(["gcc", f"-print-file-name={library}"], text=True).strip()
        for library in ("libasan.so", "libstdc++.so.6")
    ]
    return os.environ | {
        "LD_PRELOAD": " ".join(libraries),
        "PYTHONPATH": os.pathsep.join([str(source), str(ROOT / "tests")]),
        # Pools would hide an overrun of a Python string or an Arrow buffer.
        "PYTHONMALLOC": "malloc",
        "ARROW_DEFAULT_MEMORY_POOL": "system",
        # The interpreter leaks by design. No input here is big, so a big allocation is a fault.
        "ASAN_OPTIONS": "detect_leaks=0:max_allocation_size_mb=1024:hard_rss_limit_mb=3072",
        "UBSAN_OPTIONS": "print_stacktrace=1",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="how long to fuzz, after compiling")
    parser.add_argument("--seed", type=int, default=random.randrange(2**32), help="default: a new one")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run only this saved input")
    parser.add_argument("--build", choices=BUILDS, help="only this one; each takes minutes to compile")
    options = parser.parse_args()
    names = [options.build] if options.build else list(BUILDS)
    for name in names:
        source, seed = build(name), f"{options.seed}-{name}"
        saved = options.replay or SCRATCH / f"input-{seed}.pickle"
        arguments = [] if options.replay else [seed, str(options.seconds / len(names))]
        print(f"The {name} build, on {options.replay or f'seed {options.seed}'}", flush=True)
        command = [sys.executable, ROOT / "fuzz" / "targets.py", saved, *arguments]
        if subprocess.run(command, env=environment(source)).returncode:
            replay = f" To repeat it: make fuzz REPLAY={saved}" if saved.exists() else ""
            sys.exit(f"The {name} build failed.{replay}")


if __name__ == "__main__":
    main()
