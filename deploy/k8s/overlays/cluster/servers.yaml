apiVersion: apps/v1
kind: Deployment
metadata:
  name: parser
  namespace: npuscope
  labels: {npuscope-serves: grpc}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: parser}
  template:
    metadata:
      labels: {app.kubernetes.io/component: parser}
    spec:
      containers:
        - name: npuscope
          args: [serve, parser]
          envFrom: [{secretRef: {name: writer}}, {secretRef: {name: broker}}]
          # It passes calls on to the others as a reader, so clients need only its address.
          env:
            - {name: NPUSCOPE_TUNER, value: "tuner.npuscope.svc:50051"}
            - {name: NPUSCOPE_ADVISOR, value: "advisor.npuscope.svc:50051"}
            - {name: NPUSCOPE_TLS_CA, value: /etc/npuscope/client/ca.crt}
            - {name: NPUSCOPE_TOKEN_FILE, value: /etc/npuscope/client/token}
          volumeMounts:
            - {name: client, mountPath: /etc/npuscope/client, readOnly: true}
          resources:
            requests: {cpu: "1", memory: 2Gi, ephemeral-storage: 16Gi}
            limits: {memory: 8Gi}
      volumes:
        # The authority and the reader's token, which Prometheus uses too.
        - name: client
          secret: {secretName: scraper, defaultMode: 0440}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tuner
  namespace: npuscope
  labels: {npuscope-serves: grpc}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: tuner}
  template:
    metadata:
      labels: {app.kubernetes.io/component: tuner}
    spec:
      containers:
        - name: npuscope
          args: [serve, tuner]
          envFrom: [{secretRef: {name: reader}}]
          resources:
            requests: {cpu: "1", memory: 4Gi, ephemeral-storage: 16Gi}
            limits: {memory: 16Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: advisor
  namespace: npuscope
  labels: {npuscope-serves: grpc}
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: advisor}
  template:
    metadata:
      labels: {app.kubernetes.io/component: advisor}
    spec:
      containers:
        - name: npuscope
          args: [serve, advisor]
          envFrom: [{secretRef: {name: reader}}]
          resources:
            requests: {cpu: "1", memory: 4Gi, ephemeral-storage: 16Gi}
            limits: {memory: 16Gi}
