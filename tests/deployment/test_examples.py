import json
import re
import subprocess
import sys

import pytest

from tests.support.servers import ROOT


@pytest.mark.slow
def test_the_lender_gives_reasons_that_can_be_replayed(whyserve, tmp_path):
    command = [sys.executable, ROOT / "examples/lender.py", "lender"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert printed.count("is declined") == 5
    assert len(re.findall(r"^  0\d  \w", printed, re.MULTILINE)) >= 15
    assert "The recorded reasons hold." in printed
    assert "was not decided. Amount: expected a number" in printed
    assert re.search(r"moved by \+0.\d+: \['Income'", printed)
    assert "Erased 1 record." in printed
    saved = json.loads((tmp_path / "lender/decision.json").read_bytes())
    assert all(e["exact"] and e["prediction"] > 0 for e in saved["explanations"])
    replay = printed.rpartition("Replay it with: whyserve ")[2].split()
    assert "version 1" in whyserve(*replay).stdout


@pytest.mark.slow
def test_the_recommender_leans_on_user_and_movie(tmp_path):
    command = [sys.executable, ROOT / "examples/recommender.py", tmp_path]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    ranked = re.findall(r"^(\w+) +\d\.\d+ +\d\.\d+$", printed, re.MULTILINE)
    assert (len(ranked), set(ranked[:2])) == (6, {"user", "movie"})
