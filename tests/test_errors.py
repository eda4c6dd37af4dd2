"""What a user is told when an extra cannot be imported."""

from importlib import metadata

import pytest

from tallybayes.errors import require


def test_a_missing_extra_names_its_packages_so_that_the_command_needs_no_index_entry_of_ours():
    with pytest.raises(ImportError, match="'report' extra") as caught:
        require("no_such_package.inner", "report")
    listed = [line.partition(";")[0] for line in metadata.requires("tallybayes") if '"report"' in line]
    assert listed and str(caught.value).endswith("pip install " + " ".join(f'"{name}"' for name in listed))


@pytest.mark.parametrize("line", ["import its_own_dependency", "raise ImportError('libX.so is too old')"])
def test_an_extra_that_is_installed_but_broken_gives_the_real_cause(line, tmp_path, monkeypatch):
    (tmp_path / "broken.py").write_text(line)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match=r"broken is installed, but.*(its_own_dependency|libX)"):
        require("broken", "report")
