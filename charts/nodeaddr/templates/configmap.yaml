{{- include "nodeaddr.restoreDefaults" . -}}
{{- with include "nodeaddr.extraConfig" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nodeaddr.fullname" $ }}-config
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "nodeaddr.labels" $ | nindent 4 }}
data:
  {{- dict "extra.conf" . | toYaml | nindent 2 }}
{{- end }}
