apiVersion: v2
name: nodeaddr
description: Keeps every Kubernetes Node's addresses right on AWS, OpenStack and GCE
type: application
version: 0.1.0
appVersion: 0.1.0
# Admission policies and node-bound tokens, which metadata mode relies on, are on by default from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [cloud-controller-manager, node, aws, openstack, gce]
