"""The manual's examples that need PyTorch or Dask."""

import pytest

from support.manual import PAGES


@pytest.mark.filterwarnings("ignore:torch.compile. Thor leaves")
@pytest.mark.parametrize("page", [page for page in PAGES if page.needs_framework], ids=str)
def test_the_examples_run_and_print_what_they_claim(page, tmp_path, monkeypatch):
    page.run(tmp_path, monkeypatch)
