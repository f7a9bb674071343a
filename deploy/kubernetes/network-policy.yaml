# Labelled pods of this namespace may call, the monitoring namespace may scrape, and the daemon may
# call nobody.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tilesmith
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tilesmith
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              tilesmith-client: "true"
      ports:
        - port: grpc
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: metrics
