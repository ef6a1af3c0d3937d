import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.servers import ROOT, WHYSERVE


def run_alone(name, folder):
    """What an example prints, when it is copied out of the checkout."""
    shutil.copy(ROOT / "examples" / name, folder)
    return subprocess.check_output([sys.executable, name], cwd=folder, text=True)


@pytest.mark.slow
def test_the_lender_gives_reasons_that_can_be_replayed(tmp_path):
    printed = run_alone("lender.py", tmp_path)
    assert printed.count("is declined") == 5
    assert len(re.findall(r"^  0\d  \w", printed, re.MULTILINE)) >= 10
    assert "The recorded reasons hold." in printed
    assert "was not decided. loan_to_value: expected a number" in printed
    assert re.search(r"2026-09: AUC 0\.\d\d .* drifted: loan_to_value", printed)
    assert re.search(r"Impact ratio, African American: 0\.\d\d \(0\.\d\d to 0\.\d\d\)", printed)
    assert "The challenger" in (tmp_path / "lender/review.html").read_text("utf-8")
    assert "Erased 1 record." in printed
    assert "Version 2 keeps its decision, id_column, reasons" in printed
    assert ">decline<" in (tmp_path / "lender/notice.html").read_text()
    saved = json.loads((tmp_path / "lender/decision.json").read_bytes())
    assert all(e["exact"] and e["decision"] == "decline" for e in saved["explanations"])
    replay = printed.rpartition("Replay it with: whyserve ")[2].split()
    assert "version 1" in subprocess.check_output([*WHYSERVE, *replay], cwd=tmp_path, text=True)


@pytest.mark.slow
def test_the_recommender_leans_on_user_and_movie(tmp_path):
    printed = run_alone("recommender.py", tmp_path)
    ranked = re.findall(r"^(\w+) +\d\.\d+ +\d\.\d+$", printed, re.MULTILINE)
    assert (len(ranked), set(ranked[:2])) == (6, {"user", "movie"})
    _, why, losses, _ = printed.split("\n\n")
    gap, *parts = map(float, re.findall(r"(?:by |  )([+-]?\d\.\d\d)\b", why))
    assert sum(parts) == pytest.approx(gap, abs=0.02)
    assert "user     +0.00" in why
    assert losses.splitlines()[1].split()[0] == "movie"
