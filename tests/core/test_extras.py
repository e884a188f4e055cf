"""The error that a missing optional extra raises."""

import sys

import pytest

from segstudio.core.errors import SegStudioError
from segstudio.core.extras import require_extra


@pytest.mark.parametrize("name", ["cluster"])
@pytest.mark.parametrize(("is_bundle", "remedy"), [(False, r'pip install "\.\[{}\]"'), (True, "this bundle lacks")])
def test_require_extra_names_missing_extra_and_remedy(name, is_bundle, remedy, monkeypatch):
    monkeypatch.setattr("segstudio.core.extras.find_spec", lambda _: None)
    monkeypatch.setattr(sys, "frozen", is_bundle, raising=False)
    with pytest.raises(SegStudioError, match=f"needs the {name} extra.*{remedy.format(name)}"):
        require_extra(name)
