# Name your copy of the image below, keep the resources that you want, then: kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
images:
  - {name: browsercrawl, newName: registry.example.org/browsercrawl, newTag: 0.1.0}
resources: [volume.yaml, batch.yaml, recrawl.yaml, workers.yaml]
