groups:
  - name: grassroots
    rules:
      - alert: GrassrootsCoordinatorDown
        expr: up{job="grassroots"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The coordinator does not answer. Agents go on learning, but none can join.

      - alert: GrassrootsAgentDead
        expr: grassroots_agent_health{health="dead"} == 1 unless on (agent) grassroots_agent_muted == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.agent }} has fallen silent."

      - alert: GrassrootsAgentLeft
        expr: grassroots_agent_health{health="left"} == 1 unless on (agent) grassroots_agent_muted == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }} stopped or failed. `grassroots status` says which."

      - alert: GrassrootsAgentUnwell
        expr: grassroots_agent_health{health="unwell"} == 1 unless on (agent) grassroots_agent_muted == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }} is unwell. `grassroots status` says why."

      - alert: GrassrootsAgentRefused
        expr: grassroots_refused_age_seconds < 600
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }} was refused. `grassroots status` says why."

      - alert: GrassrootsTopologySplit
        expr: grassroots_topology_parts > 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The topology is split into {{ $value }} parts, which cannot agree.

      - alert: GrassrootsLinkDown
        expr: grassroots_link_up == 0 unless on (agent) grassroots_agent_muted == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }} does not hear {{ $labels.peer }}."

      # -10 dB is about 18 degrees between the agents' subspaces and their centre.
      - alert: GrassrootsAgentsDisagree
        expr: grassroots_disagreement_decibels > -10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The agents' models are far apart.

      - alert: GrassrootsRowsDropped
        expr: rate(grassroots_agent_rows_dropped_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }} gets rows faster than it can learn them."

      - alert: GrassrootsAnomaly
        expr: grassroots_agent_alarm == 1 unless on (agent) grassroots_agent_muted == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.agent }} sees anomalous rows."
          description: "The cause is {{ $labels.cause }}{{ with $labels.sensor }}, first in {{ . }}{{ end }}."

      - alert: GrassrootsNotifyFailing
        expr: grassroots_notify_failing == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Notices do not reach {{ $labels.destination }}. The coordinator's log says why."
