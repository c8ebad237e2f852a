{{- define "nodeaddr.args" -}}
- --cloud-provider={{ .Values.cloudProvider }}
{{- if include "nodeaddr.configSecret" . }}
- --cloud-config=/etc/config/{{ .Values.cloudConfig.key }}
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
{{- range .Values.nodeIP }}
- {{ print "--node-ip=" . | quote }}
{{- end }}
{{- if .Values.dryRun }}
- --dry-run
{{- end }}
{{- if .Values.allowPrimaryIPMoves }}
- --allow-primary-ip-moves
{{- end }}
- --metrics-bind-address={{ if .Values.metrics.loopbackOnly }}127.0.0.1{{ end }}:{{ .Values.metrics.port }}
- --v={{ .Values.logging.verbosity }}
- --logging-format={{ .Values.logging.format }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{- define "nodeaddr.affinity" -}}
{{- if .Values.affinity -}}
{{- toYaml .Values.affinity -}}
{{- else if eq .Values.source "api" -}}
podAntiAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
    - weight: 100
      podAffinityTerm:
        topologyKey: topology.kubernetes.io/zone
        labelSelector:
          matchLabels:
            {{- include "nodeaddr.selector" . | nindent 12 }}
{{- if .Values.controlPlaneOnly }}
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      {{- range list "control-plane" "controlplane" "master" }}
      - matchExpressions:
          - key: node-role.kubernetes.io/{{ . }}
            operator: Exists
      {{- end }}
{{- end }}
{{- end -}}
{{- end }}

{{- define "nodeaddr.pod" -}}
{{- $secret := include "nodeaddr.configSecret" . -}}
{{- $drive := .Values.openstack.configDrivePath -}}
{{- $image := .Values.image -}}
metadata:
  labels:
    {{- merge (include "nodeaddr.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 4 }}
  {{- with .Values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  # The pod network and the cluster's DNS both wait for the Nodes that nodeaddr initializes.
  hostNetwork: true
  dnsPolicy: Default
  enableServiceLinks: false
  serviceAccountName: {{ include "nodeaddr.serviceAccount" . }}
  priorityClassName: {{ .Values.priorityClassName | default (eq .Values.source "api" | ternary "system-cluster-critical" "system-node-critical") }}
  {{- with include "nodeaddr.affinity" . }}
  affinity:
    {{- . | nindent 4 }}
  {{- end }}
  {{- range $field, $value := pick .Values "nodeSelector" "tolerations" "imagePullSecrets" "hostAliases" }}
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
        {{- toYaml .Values.resources | nindent 8 }}
      securityContext:
        {{- toYaml .Values.securityContext | nindent 8 }}
      {{- if or $secret $drive .Values.extraVolumeMounts }}
      volumeMounts:
        {{- if $secret }}
        - {name: cloud-config, mountPath: /etc/config, readOnly: true}
        {{- end }}
        {{- with $drive }}
        - {name: config-drive, mountPath: {{ quote . }}, readOnly: true}
        {{- end }}
        {{- with .Values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
  {{- if or $secret $drive .Values.extraVolumes }}
  volumes:
    {{- with $secret }}
    - name: cloud-config
      secret: {secretName: {{ quote . }}}
    {{- end }}
    {{- with $drive }}
    # On a node with no drive the folder is empty, and the search order goes on.
    - name: config-drive
      hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
    {{- end }}
    {{- with .Values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- end }}
{{- end }}
