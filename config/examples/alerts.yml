# Alert rules for Prometheus. List this file under rule_files, and scrape tanhd as the job "tanhd".
# The waits suit steps of minutes; lengthen them for slower models.
groups:
  - name: tanhd
    rules:
      - alert: TanhdDown
        expr: up{job="tanhd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "tanhd does not answer"}

      - alert: TanhdStoreFailing
        expr: tanhd_store_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Samples are being refused; tanhctl status says why"}

      - alert: TanhdSamplesLost
        expr: increase(tanhd_store_lost_samples_total[15m]) > 0
        labels: {severity: warning}
        annotations: {summary: "Samples from live sources could not be stored"}

      - alert: TanhdStoreDamaged
        expr: tanhd_store_damaged == 1
        labels: {severity: warning}
        annotations: {summary: "The store has met damage; check the disk"}

      - alert: TanhdDiskTooSmall
        expr: tanhd_store_size_bytes + tanhd_store_disk_free_bytes < tanhd_store_max_size_bytes
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The disk will be full before max_size is reached"}

      - alert: TanhdClockInDoubt
        expr: tanhd_clock_trusted == 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The board's clock is in doubt"}

      - alert: TanhdReloadFailed
        expr: tanhd_reload_failed == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The configuration file has an error, so the old one is in effect"}

      - alert: TanhdTrainingFellBack
        expr: tanhd_failed_backends > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A GPU back end has failed; tanhctl status has the remedy"}

      - alert: TanhdSourceDown
        expr: tanhd_source_up == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.source }} has failed"}

      - alert: TanhdSourceRejects
        expr: increase(tanhd_source_rejects_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.source }} keeps rejecting what it gets"}

      - alert: TanhdCannotPredict
        expr: tanhd_model_can_predict == 0 and tanhd_model_version > 0 unless tanhd_monitor_learning == 1
        for: 10m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.model }} lacks a fresh input"}

      - alert: TanhdRoundsFailing
        expr: tanhd_model_round_failed == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.model }} cannot be trained"}

      - alert: TanhdDrifting
        expr: tanhd_model_drifting == 1 unless tanhd_model_idle == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The error of {{ $labels.model }} stays far above the expected"}

      - alert: TanhdLearningProblem
        expr: tanhd_model_problem == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.model }} has the problem {{ $labels.problem }}"}

      - alert: TanhdNoBetterThanBaseline
        expr: tanhd_model_no_better == 1 unless tanhd_model_idle == 1
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.model }} does not beat a naive baseline"}

      - alert: TanhdAnomalies
        expr: increase(tanhd_model_anomalies_total[15m]) >= 3
        labels: {severity: warning}
        annotations: {summary: "Labels of {{ $labels.model }} lie far outside their intervals"}

  # The machines' own troubles, as monitors see them. A monitor has waited for raise_after already.
  - name: tanhd-monitors
    rules:
      - alert: TanhdAlarm
        expr: tanhd_monitor_alarm == 1 unless tanhd_monitor_acknowledged == 1
        labels: {severity: critical}
        annotations:
          # The channel is no label of the alert, which would start anew whenever the blame moved.
          summary: >-
            {{ $labels.model }} is in alarm
            {{- range printf "tanhd_monitor_blamed{model=%q}" $labels.model | query -}}
            ; look at {{ .Labels.channel }}{{ end }}

      - alert: TanhdAlarmStillOpen
        expr: tanhd_monitor_alarm == 1 and tanhd_monitor_acknowledged == 1
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.model }} is still in an alarm that has been acknowledged"}

      - alert: TanhdBriefAlarm
        expr: increase(tanhd_monitor_alarms_total[15m]) > 0 unless max_over_time(tanhd_monitor_alarm[15m]) == 1
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.model }} had an alarm between two scrapes; see tanhctl alarms"}

      - alert: TanhdSensorMissing
        expr: tanhd_monitor_missing == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.model }} has no fresh value of {{ $labels.channel }}"}
