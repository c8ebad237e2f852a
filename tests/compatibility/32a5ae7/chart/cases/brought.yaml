cloudProvider: gce
image: {repository: registry.example.com/nodeaddr, tag: pinned, pullPolicy: Always}
cloudConfig: {existingSecret: cloud-config, key: gce.conf}
lifecycle: {enabled: false}
replicas: 3
controlPlaneOnly: false
podDisruptionBudget: {enabled: false}
rbac: {staticIPPools: true}
serviceAccount: {create: false, name: addresses}
priorityClassName: platform
nodeSelector: {pool: system}
tolerations: [{key: dedicated, operator: Exists}]
resources: {limits: {memory: 256Mi}}
podSecurityContext: {runAsUser: 1001}
