managedNodeSelector: a in (value, other),!b, kubernetes.io/os=linux
extraArgs: [--node-selector=c==value, --node-selector, d, --cloud-qps=5]
cloudConfig:
  contents: |
    [NodeAddresses "text"]
      Node-Selector = "e != value" # comment, other
    node-selector=example.com/f notin (value, \
      other), g
    ; node-selector = other
    instance-selector = other
  addressGroups:
    a: {node-selector: h}
  staticIPPools:
    a: {node-selector: "i=value,\tj", address-selector: other}
  scopes:
    a: {cloud-provider: none, node-selector: k}
extraConfig: |
  [Scope "text"]
  cloud-provider = none
  node-selector = l
admissionPolicy:
  selectorLabels: [m, a]
