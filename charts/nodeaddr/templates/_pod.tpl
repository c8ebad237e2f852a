{{- define "nodeaddr.args" -}}
- --cloud-provider={{ .Values.cloudProvider }}
{{- if or (include "nodeaddr.configSecret" .) .Values.staticPod.enabled }}
- --cloud-config=/etc/config/{{ .Values.cloudConfig.key }}
{{- end }}
{{- if include "nodeaddr.extraConfig" . }}
- --extra-config=/etc/nodeaddr/extra.conf
{{- end }}
{{- range .Values.openstack.cloudNames }}
- {{ print "--cloud-name=" . | quote }}
{{- end }}
{{- if .Values.staticPod.enabled }}
- --kubeconfig=/etc/config/kubeconfig
{{- end }}
{{- with .Values.apiServer }}
- {{ print "--master=" . | quote }}
{{- end }}
{{- if eq .Values.source "metadata" }}
- --source=metadata
- --node-name=$(NODE_NAME)
{{- else }}
- --leader-elect-resource-name={{ include "nodeaddr.fullname" . }}
- --leader-elect-resource-namespace={{ .Release.Namespace }}
{{- end }}
{{- if include "nodeaddr.hasLifecycle" . }}
{{- with .Values.lifecycle.gracePeriod }}
- --node-deletion-grace-period={{ . }}
{{- end }}
{{- with .Values.lifecycle.deletionLimit }}
- --node-deletion-limit={{ int . }}
{{- end }}
{{- if .Values.lifecycle.deleteOrphans }}
- --delete-orphaned-nodes
{{- end }}
{{- else }}
- --controllers=cloud-node-controller
{{- end }}
{{- if .Values.fencing.enabled }}
- --fence-stopped-nodes
{{- with .Values.fencing.gracePeriod }}
- --fence-grace-period={{ . }}
{{- end }}
{{- with .Values.fencing.limit }}
- --fence-limit={{ int . }}
{{- end }}
{{- end }}
{{- if .Values.approveServingCertificates }}
- --approve-serving-certificates
{{- end }}
{{- with .Values.changePollPeriod }}
- --change-poll-period={{ . }}
{{- end }}
{{- with .Values.managedNodeSelector }}
- {{ print "--node-selector=" . | quote }}
{{- end }}
{{- range .Values.nodeIP }}
- {{ print "--node-ip=" . | quote }}
{{- end }}
{{- if .Values.dryRun }}
- --dry-run
{{- end }}
{{- if .Values.allowPrimaryIPMoves }}
- --allow-primary-ip-moves
{{- end }}
{{- if not (has .Values.primaryIPMoveLimit (list nil "")) }}
- --primary-ip-move-limit={{ int .Values.primaryIPMoveLimit }}
{{- end }}
- --metrics-bind-address={{ if include "nodeaddr.isLoopbackOnly" . }}127.0.0.1{{ end }}:{{ .Values.metrics.port }}
- --v={{ .Values.logging.verbosity }}
- --logging-format={{ .Values.logging.format }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{- define "nodeaddr.pod" -}}
{{- $volumes := list -}}
{{- $mounts := list -}}
{{- range include "nodeaddr.volumes" . | fromYamlArray -}}
{{- $volumes = append $volumes (omit . "mountPath") -}}
{{- $mounts = append $mounts (dict "name" .name "mountPath" .mountPath "readOnly" true) -}}
{{- end -}}
{{- $image := .Values.image -}}
metadata:
  labels:
    {{- merge (include "nodeaddr.ownLabels" . | fromYaml) .Values.podLabels .Values.commonLabels | toYaml | nindent 4 }}
  {{- with .Values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  # The pod network and the cluster's DNS both wait for the Nodes that nodeaddr initializes.
  hostNetwork: true
  dnsPolicy: Default
  enableServiceLinks: false
  {{- if .Values.staticPod.enabled }}
  # No API server turns a static pod's class into its number.
  priorityClassName: system-node-critical
  priority: 2000001000
  {{- else }}
  serviceAccountName: {{ include "nodeaddr.serviceAccount" . }}
  {{- include "nodeaddr.scheduling" . | nindent 2 }}
  {{- end }}
  {{- range $field, $value := pick .Values "imagePullSecrets" "hostAliases" }}
  {{- with $value }}
  {{ $field }}:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- end }}
  securityContext:
    {{- toYaml .Values.podSecurityContext | nindent 4 }}
  containers:
    - name: nodeaddr
      image: {{ $image.repository }}{{ with $image.digest }}@{{ . }}{{ else }}:{{ $image.tag | default $.Chart.AppVersion }}{{ end }}
      imagePullPolicy: {{ $image.pullPolicy }}
      args:
        {{- include "nodeaddr.args" . | nindent 8 }}
      env:
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        {{- if .Values.openstack.regionalProviderID }}
        - name: OS_CCM_REGIONAL
          value: "true"
        {{- end }}
        {{- with .Values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with .Values.extraEnvFrom }}
      envFrom:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      ports:
        # The host port also makes the scheduler put each replica on a node of its own.
        - name: metrics
          containerPort: {{ .Values.metrics.port }}
          hostPort: {{ .Values.metrics.port }}
          {{- if include "nodeaddr.isLoopbackOnly" . }}
          hostIP: 127.0.0.1
          {{- end }}
      # Without a host, probes go to the node's address, which may be missing or wrong.
      livenessProbe:
        httpGet: {host: 127.0.0.1, port: metrics, path: /healthz}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {host: 127.0.0.1, port: metrics, path: /readyz}
        timeoutSeconds: 5
        periodSeconds: 5
      # `kubectl logs` needs a node address; `kubectl describe pod` shows a fatal error without one.
      terminationMessagePolicy: FallbackToLogsOnError
      resources:
        {{- include "nodeaddr.resources" . | nindent 8 }}
      securityContext:
        {{- toYaml .Values.securityContext | nindent 8 }}
      {{- with concat $mounts (.Values.extraVolumeMounts | default list) }}
      volumeMounts:
        {{- toYaml . | nindent 8 }}
      {{- end }}
  {{- with concat $volumes (.Values.extraVolumes | default list) }}
  volumes:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
