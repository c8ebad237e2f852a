{{/* The cloud config that the values describe, or nothing. */}}
{{- define "nodeaddr.config" -}}
{{- $config := .Values.cloudConfig -}}
{{- $drive := dict -}}
{{- if and .Values.openstack.configDrivePath (not $config.existingSecret) -}}
{{- $drive = dict "config-drive-path" .Values.openstack.configDrivePath -}}
{{- end -}}
{{- with $config.contents }}{{ trim . }}{{ "\n" }}{{ end -}}
{{- include "nodeaddr.section" (list "Global" $config.global) -}}
{{- include "nodeaddr.section" (list "Networking" $config.networking) -}}
{{- include "nodeaddr.section" (list "Metadata" (merge dict $config.metadata $drive)) -}}
{{- include "nodeaddr.section" (list "NodeAddresses" $config.nodeAddresses) -}}
{{- range $name, $pool := $config.staticIPPools -}}
{{- include "nodeaddr.section" (list (printf "StaticIPPool %q" $name) $pool) -}}
{{- end -}}
{{- end }}

{{/* Takes a header and a map. */}}
{{- define "nodeaddr.section" -}}
{{- if last . -}}
[{{ first . }}]
{{ range $key, $value := last . -}}
{{- range kindIs "slice" $value | ternary $value (list $value) -}}
{{ $key }} = {{ include "nodeaddr.configValue" . }}
{{ end -}}
{{- end -}}
{{- end -}}
{{- end }}

{{/* Quoted, so that # and ; stay in a password. Helm would print a long number as 1.2e+11. */}}
{{- define "nodeaddr.configValue" -}}
{{- $text := kindIs "float64" . | ternary (int64 .) . | toString -}}
"{{ $text | replace `\` `\\` | replace `"` `\"` | replace "\n" `\n` | replace "\t" `\t` }}"
{{- end }}

{{/* The name of the Secret to mount, or nothing. */}}
{{- define "nodeaddr.configSecret" -}}
{{- if .Values.cloudConfig.existingSecret -}}
{{- .Values.cloudConfig.existingSecret -}}
{{- else if include "nodeaddr.config" . -}}
{{- include "nodeaddr.fullname" . -}}
{{- end -}}
{{- end }}
