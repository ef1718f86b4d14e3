# A storage pod with this class preempts other pods when the near nodes are full. The scheduler preempts only
# for a pod that fits nowhere, so this needs a preset that closes the remote nodes to storage pods.
# Do not use it on Akash, where a preempted tenant can lose its lease.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: needs-storage
value: 1000
description: Pods with Ceph volumes, which come first on the nodes near storage.
---
apiVersion: v1
kind: Pod
metadata:
  name: database
  labels:
    storage.node/needs-storage: "true"
spec:
  priorityClassName: needs-storage
  containers:
    - name: database
      image: busybox
      command: [sleep, infinity]
      resources:
        requests: {cpu: "2"}
