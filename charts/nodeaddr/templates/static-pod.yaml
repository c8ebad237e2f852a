{{- include "nodeaddr.restoreDefaults" . -}}
{{- if .Values.staticPod.enabled }}
apiVersion: v1
kind: Pod
{{- $pod := include "nodeaddr.pod" . | fromYaml }}
{{- $_ := set $pod.metadata "name" (include "nodeaddr.fullname" .) }}
{{- $_ := set $pod.metadata "namespace" .Release.Namespace }}
{{ toYaml $pod }}
{{- end }}
