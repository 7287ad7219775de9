# Trains on four pods, each with a server and 14 workers. It needs:
#
#   - Kubernetes 1.28 or later;
#   - the image of the Dockerfile, in place of "psctl" below;
#   - a ReadWriteMany claim "psctl" that holds job.toml and its data, and that user 10001 may write;
#   - kubectl create secret generic psctl \
#         --from-literal=secret="$(head -c 24 /dev/urandom | base64)"
#
# When a pod is evicted, the job saves, and the others wait for the pod's replacement. When a pod is
# killed, they go on from the last checkpoint.
apiVersion: batch/v1
kind: Job
metadata:
  name: psctl
spec:
  completionMode: Indexed
  completions: 4  # These two and PSCTL_TRAINERS must be equal.
  parallelism: 4
  # A crash counts once, and a failure of the whole job once for each pod.
  backoffLimit: 20
  podFailurePolicy:
    rules:
      # Evictions and preemptions do not count.
      - action: Ignore
        onPodConditions:
          - { type: DisruptionTarget, status: "True" }
      # A bad job or bad usage would only fail again.
      - action: FailJob
        onExitCodes: { containerName: psctl, operator: In, values: [2] }
  template:
    spec:
      restartPolicy: Never  # The policy above needs this. The Job replaces a pod that has failed.
      # The time that a save may take after SIGTERM. A pod ends as soon as it has saved.
      terminationGracePeriodSeconds: 300
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch  # Otherwise each start goes through all of the data.
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: psctl
          image: psctl
          args:
            - train
            - /shared/job.toml
            - --output=/shared/run
            - --set=train.workers=14
            # This leaves time to start a node and pull the image for a replacement.
            - --set=cluster.deadline_seconds=900
            - --metrics=0.0.0.0:9100
          env:
            - { name: PSCTL_TRAINERS, value: "4" }
            - { name: PSCTL_HOST, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            - { name: PSCTL_SECRET, valueFrom: { secretKeyRef: { name: psctl, key: secret } } }
          # Alert on /healthz, but make no probe of it: it also fails while a pod waits for another.
          ports:
            - { name: metrics, containerPort: 9100 }
          resources:
            requests: { cpu: "16", memory: 32Gi }
            limits: { memory: 32Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: shared, mountPath: /shared }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: shared
          persistentVolumeClaim: { claimName: psctl }
        - name: tmp
          emptyDir: {}
