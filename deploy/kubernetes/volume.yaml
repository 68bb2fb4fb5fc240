# Where batch.yaml and recrawl.yaml write. Its file system must support flock.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: browsercrawl
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 100Gi}
