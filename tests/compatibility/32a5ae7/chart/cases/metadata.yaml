cloudProvider: openstack
source: metadata
openstack: {configDrivePath: /mnt/config}
cloudConfig:
  metadata: {search-order: configDrive}
metrics: {loopbackOnly: true}
