{{- include "nodeaddr.restoreDefaults" . -}}
{{- /* Values that contradict each other. The schema checks each value by itself. */ -}}
{{- if and .Values.cloudConfig.existingSecret (include "nodeaddr.config" .) }}
{{- fail "cloudConfig.existingSecret holds the cloud's whole config: move contents, global, networking and metadata into that Secret" }}
{{- end }}
{{- if and (eq .Values.source "metadata") (include "nodeaddr.hasPools" .) }}
{{- fail "static IP pools need source=api" }}
{{- end }}
{{- if and (ne .Values.cloudProvider "openstack") (or .Values.openstack.regionalProviderID .Values.openstack.configDrivePath) }}
{{- fail "the openstack values need cloudProvider=openstack" }}
{{- end }}
{{- if and .Values.openstack.configDrivePath (ne .Values.source "metadata") }}
{{- fail "openstack.configDrivePath needs source=metadata" }}
{{- end }}
{{- if and .Values.metrics.loopbackOnly (include "nodeaddr.hasService" .) }}
{{- fail "a Service cannot reach the metrics with metrics.loopbackOnly" }}
{{- end }}
{{- if .Values.staticPod.enabled }}
{{- if ne .Values.source "api" }}
{{- fail "staticPod needs source=api" }}
{{- end }}
{{- if or (include "nodeaddr.configSecret" .) (include "nodeaddr.extraConfig" .) }}
{{- fail "a static pod can mount no Secret or ConfigMap: put the config in a file in staticPod.directory" }}
{{- end }}
{{- if or .Values.imagePullSecrets .Values.extraEnvFrom }}
{{- fail "a static pod can read no Secret or ConfigMap: remove imagePullSecrets and extraEnvFrom" }}
{{- end }}
{{- end }}
