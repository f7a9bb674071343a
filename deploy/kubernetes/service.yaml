# Headless, so that dns:///tilesmith:50051 gives clients every replica to balance over.
apiVersion: v1
kind: Service
metadata:
  name: tilesmith
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: tilesmith
  ports:
    - {name: grpc, port: 50051, targetPort: grpc, appProtocol: grpc}
    - {name: metrics, port: 9464, targetPort: metrics}
