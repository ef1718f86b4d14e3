apiVersion: v2
name: storage-proximity
description: Tells Kubernetes how near each node is to its Ceph storage, and follows live migrations
version: 0.3.0
appVersion: 0.3.0
# ValidatingAdmissionPolicy, and the node's name in a pod's token.
kubeVersion: ">=1.30.0-0"
