# Serves the versions that a job publishes to S3, from two pods, at https://psctl-serving. It needs:
#
#   - the image of the Dockerfile, in place of "psctl" below;
#   - the job's `publish.to`, in place of "s3://bucket/prefix" below;
#   - the clients' token, a certificate for the name that they use, and access to the bucket:
#
#       kubectl create secret generic psctl-token \
#           --from-literal=token="$(head -c 24 /dev/urandom | base64)"
#       kubectl create secret tls psctl-tls --cert=tls.crt --key=tls.key
#       kubectl create secret generic psctl-s3 --from-env-file=s3.env
#
# s3.env sets AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION. For a store other than
# Amazon's, it also sets AWS_ENDPOINT_URL and AWS_EC2_METADATA_DISABLED=true.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: psctl-serving
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: psctl-serving }
  template:
    metadata:
      labels: { app.kubernetes.io/name: psctl-serving }
    spec:
      # More than --drain-seconds and the 20 seconds that requests under way may then take.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: psctl
          image: psctl
          args:
            - serve
            - --model=s3://bucket/prefix
            - --listen=0.0.0.0:8443
            - --token-file=/etc/psctl/token/token
            - --tls-cert=/etc/psctl/tls/tls.crt
            - --tls-key=/etc/psctl/tls/tls.key
            - --threads=4  # Without a limit on CPU, the default is all of the node's cores.
            - --drain-seconds=10
          envFrom:
            - secretRef: { name: psctl-s3 }
          env:
            - { name: TMPDIR, value: /tmp }
          ports:
            - { name: https, containerPort: 8443 }
          # Neither needs the token. /healthz answers while a model loads, however long that takes.
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: { cpu: "4", memory: 8Gi, ephemeral-storage: 20Gi }
            limits: { memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: token, mountPath: /etc/psctl/token, readOnly: true }
            - { name: tls, mountPath: /etc/psctl/tls, readOnly: true }
            - { name: versions, mountPath: /tmp }
      volumes:
        - name: token
          secret: { secretName: psctl-token, defaultMode: 0440 }
        - name: tls
          secret: { secretName: psctl-tls, defaultMode: 0440 }
        # The server's copy of a mapped model. Request room for two bases and their deltas above.
        - name: versions
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: psctl-serving
spec:
  selector: { app.kubernetes.io/name: psctl-serving }
  ports:
    - { name: https, port: 443, targetPort: https }
