# aws, openstack or gce. Required.
cloudProvider: ""

# api: a Deployment that asks the cloud's API about every Node.
# metadata: a DaemonSet in which each pod reads its own instance's metadata, with no credentials.
source: api

# The API server's URL, such as https://10.0.0.10:6443. Set it on a new cluster: the default, the
# Service IP, needs kube-proxy, which may be waiting for the node's address.
apiServer: ""

image:
  # The name that a local build gets. Set it to where you pushed the image.
  repository: localhost/nodeaddr
  # Default: the chart's appVersion.
  tag: ""
  # sha256:...; wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Either existingSecret, or any mix of the rest. A change takes effect without a restart.
cloudConfig:
  # A Secret in the release's namespace, mounted whole at /etc/config.
  existingSecret: ""
  # The key of the config file in the Secret.
  key: cloud.conf
  # The file as text.
  contents: ""
  # Sections of the file, with the file's own key names. A list becomes a repeated key.
  global: {}
  networking: {}
  metadata: {}
  nodeAddresses: {}
  # One [StaticIPPool] per entry:
  #   egress:
  #     instance-selector: role=egress
  #     address-selector: pool=egress
  staticIPPools: {}

openstack:
  # Write providerIDs as openstack://<region>/<id>. Match what the existing Nodes have.
  regionalProviderID: false
  # With source=metadata: where the host has mounted the config drive. The pod sees it at the same path.
  configDrivePath: ""

# Overrides, one per --node-ip: NODE=IP[,IP] or CIDR[,CIDR].
nodeIP: []
# Write nothing and report the differences. The role gets no right to write.
dryRun: false
# Release a held mass change of primary IPs. Turn it off again afterwards.
allowPrimaryIPMoves: false

# Deletes Nodes whose instances are gone, and taints stopped ones. Only with source=api.
lifecycle:
  enabled: true
  # Empty values leave the program's defaults.
  gracePeriod: ""
  deletionLimit: ""
  deleteOrphans: false

logging:
  verbosity: 2
  format: text

# Only with source=api. Each replica needs a node of its own.
replicas: 2
controlPlaneOnly: true
podDisruptionBudget:
  enabled: true

rbac:
  create: true
  # Grant the rights that pools need. Pools in cloudConfig imply it; those in an existingSecret cannot.
  staticIPPools: false

serviceAccount:
  create: true
  name: ""
  annotations: {}

# With source=metadata: confine each pod to its own Node, and to the fields that nodeaddr writes.
admissionPolicy:
  enabled: true

metrics:
  # A port of the host. It serves the probes too.
  port: 10275
  loopbackOnly: false
  service:
    enabled: false
    annotations: {}
  # Implies the Service.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    # Names of alerts to leave out.
    disabled: []
    # Where your copy of docs/monitoring.md is served. Each alert links to its entry.
    runbookURL: ""
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Enough for 5,000 Nodes; see docs/performance.md.
resources:
  requests:
    cpu: 20m
    memory: 64Mi

# Default: system-cluster-critical, or system-node-critical with source=metadata.
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
# Replaces the chart's own affinity, controlPlaneOnly included.
affinity: {}
tolerations:
  - operator: Exists
    effect: NoSchedule
  - key: node.kubernetes.io/not-ready
    operator: Exists
    effect: NoExecute
  - key: CriticalAddonsOnly
    operator: Exists
    effect: NoExecute

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podAnnotations: {}
podLabels: {}
hostAliases: []
extraArgs: []
extraEnv: []
extraEnvFrom: []
extraVolumes: []
extraVolumeMounts: []
fullnameOverride: ""
