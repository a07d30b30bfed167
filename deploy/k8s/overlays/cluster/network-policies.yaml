# These know only the usual ports. Add a `to:` for each of your servers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-the-store
  namespace: npuscope
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: npuscope}
  policyTypes: [Egress]
  egress:
    # PostgreSQL
    - ports: [{port: 5432}]
    # S3: over HTTPS, MinIO and SeaweedFS
    - ports: [{port: 443}, {port: 9000}, {port: 8333}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-the-broker
  namespace: npuscope
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [parser, worker]}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 6379}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-the-tuner-and-advisor
  namespace: npuscope
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: parser}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [tuner, advisor]}
      ports: [{port: 50051}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: from-the-parser
  namespace: npuscope
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [tuner, advisor]}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/component: parser}
      ports: [{port: 50051}]
