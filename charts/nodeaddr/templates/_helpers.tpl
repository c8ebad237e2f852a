{{/* Short enough for the longest suffix, "-static-ips". */}}
{{- define "nodeaddr.fullname" -}}
{{- $name := contains "nodeaddr" .Release.Name | ternary .Release.Name (print .Release.Name "-nodeaddr") -}}
{{- .Values.fullnameOverride | default $name | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{- define "nodeaddr.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "nodeaddr.fullname" .) -}}
{{- end }}

{{- define "nodeaddr.selector" -}}
app.kubernetes.io/name: nodeaddr
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nodeaddr.labels" -}}
{{ include "nodeaddr.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | replace "+" "_" | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of an object in the release's namespace. Further labels may follow it. */}}
{{- define "nodeaddr.metadata" -}}
name: {{ include "nodeaddr.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "nodeaddr.labels" . | nindent 2 }}
{{- end }}

{{/* Conditions: "true" or empty. */}}

{{- define "nodeaddr.hasLifecycle" -}}
{{- if and (eq .Values.source "api") .Values.lifecycle.enabled }}true{{ end -}}
{{- end }}

{{- define "nodeaddr.hasPools" -}}
{{- if or .Values.rbac.staticIPPools (regexMatch `(?im)^\s*\[\s*StaticIPPool\b` (include "nodeaddr.config" .)) }}true{{ end -}}
{{- end }}

{{- define "nodeaddr.hasService" -}}
{{- if or .Values.metrics.service.enabled .Values.metrics.serviceMonitor.enabled }}true{{ end -}}
{{- end }}
