{{- /* Values that contradict each other. The schema checks each value by itself. */ -}}
{{- if and .Values.cloudConfig.existingSecret (include "nodeaddr.config" .) }}
{{- fail "cloudConfig.existingSecret is the whole config: move the other cloudConfig values into that Secret" }}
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
