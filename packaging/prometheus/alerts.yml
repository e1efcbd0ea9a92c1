# Alert rules for the metrics in prometheus_dir. List this file under rule_files in prometheus.yml.
groups:
  - name: rightsize
    rules:
      - alert: RightsizeIdleGpu
        expr: rightsize_gpu_idle_seconds > 1800
        labels:
          severity: warning
        annotations:
          summary: >-
            GPU {{ $labels.gpu }} of job {{ $labels.job_id }} ({{ $labels.user }}) on {{ $labels.node }}
            has been idle for {{ $value | humanizeDuration }}
      - alert: RightsizeNearMemoryLimit
        expr: rightsize_job_memory_bytes / rightsize_job_memory_allocated_bytes > 0.9
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            Job {{ $labels.job_id }} ({{ $labels.user }}) uses {{ $value | humanizePercentage }}
            of its memory on {{ $labels.node }}
      - alert: RightsizeStaleMetrics
        expr: time() - rightsize_job_sample_time_seconds > 300
        labels:
          severity: info
        annotations:
          summary: The sampler of job {{ $labels.job_id }} on {{ $labels.node }} has stopped, so its figures are old
      - alert: RightsizeFailures
        expr: increase(rightsize_failures_total[30m]) > 2.5
        labels:
          severity: warning
        annotations:
          summary: >-
            rightsize keeps failing on {{ $labels.node }} ({{ $labels.kind }}); the node's syslog says why
