{{- include "nodeaddr.restoreDefaults" . -}}
{{- with include "nodeaddr.config" . }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "nodeaddr.metadata" $ | nindent 2 }}
data:
  {{ $.Values.cloudConfig.key | quote }}: {{ b64enc . }}
{{- end }}
