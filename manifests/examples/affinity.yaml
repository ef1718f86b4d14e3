# Steering by hand, on the four labels. Keep it "preferred": the kubelet checks required node affinity again
# when it restarts, and would kill this pod if a migration had changed the label meanwhile.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: near-storage
spec:
  selector:
    matchLabels: {app: near-storage}
  template:
    metadata:
      labels: {app: near-storage}
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions: [{key: storage.node.enabled, operator: Exists}]
            - weight: 67
              preference:
                matchExpressions: [{key: storage.node.local, operator: Exists}]
            - weight: 33
              preference:
                matchExpressions: [{key: storage.node.network, operator: Exists}]
            - weight: 50
              preference:
                matchExpressions: [{key: storage.node.remote, operator: DoesNotExist}]
      containers:
        - name: app
          image: busybox
          command: [sleep, infinity]
