# Make the namespace and the two Secrets first: see docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: grassroots
resources: [coordinator.yaml, agents.yaml, sensors.yaml]
images:
  # Set newName to where you pushed the image.
  - {name: grassroots, newName: grassroots, newTag: 0.4.0}
