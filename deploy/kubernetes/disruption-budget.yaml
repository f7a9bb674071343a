apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tilesmith
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: tilesmith
