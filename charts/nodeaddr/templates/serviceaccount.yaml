{{- include "nodeaddr.restoreDefaults" . -}}
{{- if and .Values.serviceAccount.create (not .Values.staticPod.enabled) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "nodeaddr.serviceAccount" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nodeaddr.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
