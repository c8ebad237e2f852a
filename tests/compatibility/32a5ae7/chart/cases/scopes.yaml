cloudProvider: openstack
cloudConfig:
  scopes:
    key:
      cloud-provider: gce
      existingSecret: keys.v1
      credentials-file: key.json
    secret:
      existingSecret: other
    text:
      contents: |
        [Global]
        password = hunter2
