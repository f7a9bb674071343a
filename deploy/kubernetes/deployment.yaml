apiVersion: apps/v1
kind: Deployment
metadata:
  name: tilesmith
spec:
  # The autoscaler owns `replicas`.
  selector:
    matchLabels:
      app.kubernetes.io/name: tilesmith
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tilesmith
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      # A Service named tilesmith would otherwise set TILESMITH_* variables of its own.
      enableServiceLinks: false
      # More than --drain_delay and --drain_timeout together.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tilesmith
      containers:
        - name: tilesmithd
          image: tilesmith
          args:
            - --tls_cert=/etc/tilesmith/tls/tls.crt
            - --tls_key=/etc/tilesmith/tls/tls.key
            - --tls_client_ca=/etc/tilesmith/tls/ca.crt
            - --metrics_listen=0.0.0.0:9464
            - --max_connection_age=1m
            - --drain_delay=5s
          # For the probes: the kubelet's own gRPC probe cannot speak TLS.
          env:
            - {name: TILESMITH_TLS_CA, value: /etc/tilesmith/tls/ca.crt}
            - {name: TILESMITH_TLS_CERT, value: /etc/tilesmith/tls/tls.crt}
            - {name: TILESMITH_TLS_KEY, value: /etc/tilesmith/tls/tls.key}
            - {name: TILESMITH_TLS_SERVER_NAME, value: tilesmith}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            exec:
              command: [tilesmith, health, --timeout=3s]
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            exec:
              command: [tilesmith, health, --timeout=3s]
            periodSeconds: 20
            timeoutSeconds: 5
          # The default caches take 192 MiB, and calls 256 MB. The probes run in this container too.
          resources:
            requests: {cpu: "1", memory: 448Mi}
            limits: {cpu: "2", memory: 640Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tls, mountPath: /etc/tilesmith/tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: tilesmith-tls
            defaultMode: 288 # 0440
