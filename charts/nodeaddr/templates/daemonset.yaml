{{- include "nodeaddr.restoreDefaults" . -}}
{{- if eq .Values.source "metadata" }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "nodeaddr.metadata" . | nindent 2 }}
spec:
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}
  selector:
    matchLabels:
      {{- include "nodeaddr.selector" . | nindent 6 }}
  template:
    {{- include "nodeaddr.pod" . | nindent 4 }}
{{- end }}
