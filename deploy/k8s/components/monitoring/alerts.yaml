apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: npuscope
  namespace: npuscope
spec:
  # Replicas report the same jobs and the same queue, hence `max`.
  groups:
    - name: npuscope-jobs
      rules:
        - alert: NpuJobIsHeldUp
          expr: |
            max by (training_job, kind) (npuscope_job_cause_seconds)
              / on (training_job) group_left max by (training_job) (npuscope_job_step_seconds) > 0.1
            and on (training_job) time() - max by (training_job) (npuscope_job_captured_timestamp_seconds) < 86400
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.training_job }} loses {{ $value | humanizePercentage }} of each step to {{ $labels.kind }}."
            description: The gauge npuscope_job_culprit_seconds names the hosts and cards. Run `npuscope report` for the evidence before you drain a node.
        - alert: NpuJobLacksCaptures
          expr: |
            max by (training_job) (npuscope_job_missing_ranks) > 0
            and on (training_job) time() - max by (training_job) (npuscope_job_captured_timestamp_seconds) < 86400
          for: 45m
          labels: {severity: info}
          annotations:
            summary: "{{ $value }} ranks of {{ $labels.training_job }} sent no capture, so its diagnosis is partial."
            description: Run `npuscope nodes` to find a silent collector.
    - name: npuscope-services
      rules:
        - alert: NpuscopeIsDown
          expr: max by (job) (up{namespace="npuscope"}) == 0 or absent(up{namespace="npuscope", job="parser"})
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: An npuscope service has no replica that answers.
        - alert: NpuscopeParsingIsStuck
          expr: |
            max(npuscope_parse_queue_depth) > 0 and sum(increase(npuscope_parse_seconds_count[30m])) == 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value }} captures are waiting, and none is being finished."
            description: Check the workers, the broker and the free space of the store.
        - alert: NpuscopeCapturesFail
          expr: sum(increase(npuscope_parse_failures_total[1h])) > 0
          labels: {severity: warning}
          annotations:
            summary: Captures could not be parsed.
            description: "`npuscope runs show` gives the reasons."
        - alert: NpuscopeCallsFail
          expr: |
            sum by (job) (rate(npuscope_rpcs_total{code=~"INTERNAL|UNKNOWN|UNAVAILABLE"}[10m]))
              / sum by (job) (rate(npuscope_rpcs_total[10m])) > 0.05
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.job }} fail."
