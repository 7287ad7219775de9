# Trains on four pods, each with a server and 14 workers. It needs:
#
#   - an image with the psctl package, in place of "psctl" below;
#   - a ReadWriteMany claim "psctl" that holds job.toml and its data;
#   - kubectl create secret generic psctl --from-literal=secret="$(head -c 24 /dev/urandom | base64)"
apiVersion: batch/v1
kind: Job
metadata:
  name: psctl
spec:
  completionMode: Indexed
  completions: 4  # These two and PSCTL_TRAINERS must be equal.
  parallelism: 4
  backoffLimit: 20
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: psctl
          image: psctl
          command: [psctl, train, /shared/job.toml, --output, /shared/run]
          args: [--set, train.workers=14, --metrics, "0.0.0.0:9100"]
          env:
            - { name: PSCTL_TRAINERS, value: "4" }
            - { name: PSCTL_HOST, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            - { name: PSCTL_SECRET, valueFrom: { secretKeyRef: { name: psctl, key: secret } } }
          ports:
            - { name: metrics, containerPort: 9100 }
          readinessProbe:
            httpGet: { path: /healthz, port: metrics }
          resources:
            requests: { cpu: "16", memory: 32Gi }
          volumeMounts:
            - { name: shared, mountPath: /shared }
      volumes:
        - name: shared
          persistentVolumeClaim: { claimName: psctl }
