cloudProvider: openstack
fullnameOverride: addresses
apiServer: https://[2001:db8::1]:6443
cloudConfig:
  contents: |
    [LoadBalancer]
    enabled = true
  global:
    password: 'a#b;c "d" \e'
    tenant-id: 123456789012
  networking:
    internal-network-name: [nodes, storage]
    ipv6-support-disabled: false
  nodeAddresses:
    exclude-cidr: 10.0.0.100/32
  staticIPPools:
    egress:
      instance-selector: role=egress
      address-selector: pool=egress
openstack:
  regionalProviderID: true
nodeIP: ["10.0.0.0/8,fd00::/8"]
allowPrimaryIPMoves: true
primaryIPMoveLimit: 0
managedNodeSelector: pool in (a,b),!edge
hostCABundle: /etc/pki/tls/certs/ca-bundle.crt
commonLabels: {cost: "42", team: all, release: all, app.kubernetes.io/name: other}
lifecycle: {gracePeriod: 5m, deletionLimit: 3, deleteOrphans: true}
logging: {verbosity: 4, format: json}
serviceAccount:
  annotations: {example.com/role: nodes}
metrics:
  port: 10300
  service:
    annotations: {prometheus.io/scrape: "true"}
  serviceMonitor:
    enabled: true
    labels: {release: prometheus}
  prometheusRule:
    enabled: true
    labels: {release: prometheus}
    disabled: [NodeaddrStaleData]
    runbookURL: https://wiki.example/monitoring
  dashboard:
    enabled: true
imagePullSecrets: [{name: registry}]
podLabels: {team: platform}
podAnnotations: {example.com/note: text}
hostAliases: [{ip: 192.0.2.5, hostnames: [keystone.example]}]
extraArgs: [--cloud-qps=5]
extraEnv: [{name: HTTPS_PROXY, value: "http://proxy.example:3128"}]
extraEnvFrom: [{secretRef: {name: credentials}}]
extraVolumes: [{name: ca, hostPath: {path: /etc/cloud-ca.crt, type: File}}]
extraVolumeMounts: [{name: ca, mountPath: /etc/cloud-ca.crt, readOnly: true}]
