apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [pdvision.yaml, valkey.yaml]
configMapGenerator:
  - { name: pdvision-valkey, files: [valkey.conf] }
images:
  # Set newName to where you pushed the image.
  - { name: pdvision, newName: pdvision, newTag: gpu }
