# Prometheus alert rules. List this file under `rule_files`, and set the limits to suit your models.
# Every replica exports the same monitor gauges, so each rule takes the greatest or the least.
groups:
  - name: whyserve-models
    rules:
      - alert: WhyserveDrift
        expr: |
          max by (model, version) (whyserve_monitor_drifted_features) > 0
          and on (model, version)
          max by (model, version) (whyserve_monitor_feature_psi) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Features of {{ $labels.model }} have moved its score by more than chance."
      - alert: WhyserveLowAuc
        expr: max by (model, version) (whyserve_monitor_performance{metric="auc", bound="high"}) < 0.7
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The whole interval of the AUC of {{ $labels.model }} is below 0.7."
      - alert: WhyserveLowImpactRatio
        expr: |
          max by (model, version, attribute, group)
            (whyserve_monitor_fairness{metric="impact_ratio", bound="high"}) < 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            In {{ $labels.model }}, the whole interval of the impact ratio for
            {{ $labels.attribute }} = {{ $labels.group }} is below 0.8.
      - alert: WhyserveServedScoresDiffer
        expr: max by (model, version) (whyserve_monitor_score_mismatches) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.model }} is explaining other scores than those that were served."
      - alert: WhyserveMonitorSilent
        expr: time() - max by (model) (whyserve_monitor_period_end_seconds) > 3 * 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No period of {{ $labels.model }} has been measured for three days."
      - alert: WhyserveEventsFailed
        expr: max by (model) (whyserve_event_rows{state="failed"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Logged rows of {{ $labels.model }} can't be explained. Its events route says why."
      - alert: WhyserveEventsBehind
        expr: max by (model) (whyserve_event_rows{state="pending"}) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Logged rows of {{ $labels.model }} come faster than they are explained."
  - name: whyserve-service
    rules:
      - alert: WhyserveErrors
        expr: |
          sum(rate(whyserve_requests_total{status=~"5.."}[5m]))
            / sum(rate(whyserve_requests_total[5m])) > 0.02
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "More than 2% of requests end in a server error."
