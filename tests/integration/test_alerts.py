"""The alert rules, as Prometheus itself evaluates them on a server's own gauges."""

import re
import subprocess
from pathlib import Path

import yaml

from tests.integration.environments import debian_package

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy" / "alerts.yaml"
VERSION = 'model="credit",version="1"'


def test_the_rules_name_gauges_that_are_exported():
    source = "".join(path.read_text() for path in (ROOT / "app").rglob("*.py"))
    for name in re.findall(r"whyserve_(?:monitor_)?(\w+?)(?:_total)?\b", RULES.read_text()):
        assert re.search(rf'["_]{name}(_total)?"', source), name


def test_an_alert_fires_only_once_the_whole_interval_is_past_its_limit(tmp_path):
    def case(high, expected):
        series = f'whyserve_monitor_performance{{{VERSION},metric="auc",bound="high"}}'
        check = {"eval_time": "10m", "alertname": "WhyserveLowAuc", "exp_alerts": expected}
        return {
            "interval": "1m",
            "input_series": [{"series": series, "values": f"{high}+0x15"}],
            "alert_rule_test": [check],
        }

    fired = {
        "exp_labels": {"severity": "warning", "model": "credit", "version": "1"},
        "exp_annotations": {"summary": "The whole interval of the AUC of credit is below 0.7."},
    }
    tests = {"rule_files": [str(RULES)], "tests": [case(0.69, [fired]), case(0.71, [])]}
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump(tests))
    promtool = debian_package("prometheus") / "promtool"
    for command in (["check", "rules", RULES], ["test", "rules", tmp_path / "tests.yaml"]):
        done = subprocess.run([promtool, *command], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
