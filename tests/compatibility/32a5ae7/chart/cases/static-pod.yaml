cloudProvider: aws
staticPod: {enabled: true}
