{{- include "nodeaddr.restoreDefaults" . -}}
{{- if and (eq .Values.source "api") (not .Values.staticPod.enabled) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "nodeaddr.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # A surge pod would wait for ever for a host port that the old pod holds.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels:
      {{- include "nodeaddr.selector" . | nindent 6 }}
  template:
    {{- include "nodeaddr.pod" . | nindent 4 }}
{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "nodeaddr.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "nodeaddr.selector" . | nindent 6 }}
{{- end }}
{{- end }}
