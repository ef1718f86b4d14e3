apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - storage-proximity.yaml
images:
  - name: storage-proximity
    newName: storage-proximity  # where you pushed the image
