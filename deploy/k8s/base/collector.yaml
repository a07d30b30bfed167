apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: collector
  namespace: npuscope-nodes
spec:
  selector:
    matchLabels: {app.kubernetes.io/component: collector}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: npuscope, app.kubernetes.io/component: collector}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            # Either of the labels that MindCluster puts on NPU nodes.
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: workerselector, operator: In, values: [dls-worker-node]}
              - matchExpressions:
                  - key: accelerator
                    operator: In
                    values: [huawei-Ascend910, huawei-Ascend310, huawei-Ascend310P, huawei-npu]
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      containers:
        - name: npuscope
          image: npuscope
          args: [collect, /var/lib/npuscope/captures]
          env:
            - {name: NPUSCOPE_SERVER, value: "parser.npuscope.svc:50051"}
            - {name: NPUSCOPE_TLS_CA, value: /etc/npuscope/client/ca.crt}
            - {name: NPUSCOPE_TOKEN_FILE, value: /etc/npuscope/client/token}
            - {name: NPUSCOPE_CONFIG_DIR, value: /var/lib/npuscope/config}
            # Nothing else frees the node's disk.
            - {name: NPUSCOPE_DELETE_SHIPPED, value: "true"}
            - {name: NPUSCOPE_DATA_DIR, value: /state}
            - {name: NPUSCOPE_METRICS_LISTEN, value: "127.0.0.1:9464"}
            - name: NPUSCOPE_NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          # It listens only on loopback, which the kubelet cannot reach.
          livenessProbe:
            exec:
              command:
                - python
                - -c
                - import http.client as h; c = h.HTTPConnection("127.0.0.1:9464"); c.request("GET", "/healthz"); exit(c.getresponse().status != 200)
            initialDelaySeconds: 30
            periodSeconds: 60
            timeoutSeconds: 10
          resources:
            requests: {cpu: 10m, memory: 128Mi}
            limits: {cpu: "1", memory: 256Mi}
          securityContext:
            # torch_npu's files are closed to other users. Where all jobs share a user, run as that and add nothing.
            runAsUser: 0
            # CHOWN gives an order's config to the job's user. LEASE tells whether a job still holds its log open.
            capabilities: {drop: [ALL], add: [DAC_OVERRIDE, CHOWN, LEASE]}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: captures, mountPath: /var/lib/npuscope/captures}
            - {name: config, mountPath: /var/lib/npuscope/config}
            - {name: client, mountPath: /etc/npuscope/client, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: captures
          hostPath: {path: /var/lib/npuscope/captures, type: DirectoryOrCreate}
        - name: config
          hostPath: {path: /var/lib/npuscope/config, type: DirectoryOrCreate}
        - name: client
          secret: {secretName: collector, defaultMode: 0444}
        # It outlasts the pod, or each new one would bring back the runs that were deleted on the server.
        - name: state
          hostPath: {path: /var/lib/npuscope/collector, type: DirectoryOrCreate}
        - name: tmp
          emptyDir: {}
