# Prints the digest of one broker's volume, for `check`, `repair` and `compare`. Put the pod's name in place of
# kafka-0: see docs/kubernetes.md.
apiVersion: batch/v1
kind: Job
metadata:
  name: kafsck-digest-kafka-0
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # A ReadWriteOnce volume is attached to one machine: the broker's, while its pod exists.
      affinity:
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    statefulset.kubernetes.io/pod-name: kafka-0
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    strimzi.io/pod-name: kafka-0
      containers:
        - name: kafsck
          image: kafsck:0.2.0
          command:
            - sh
            - -euc
            - |
              kafsck compare --save /scratch/node.digest --rate-limit 100MiB "$@"
              base64 /scratch/node.digest | sed 's/^/digest: /'
            - digest
          # One node's directory, or its volumes as a comma-separated list.
          args: [/var/lib/kafka/data]
          volumeMounts:
            - name: data
              mountPath: /var/lib/kafka/data
              readOnly: true
            - name: scratch
              mountPath: /scratch
          securityContext:
            # The broker's user, which is 1001 under Strimzi. No fsGroup: it would change the owners of the files.
            runAsUser: 1000
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: data-kafka-0
            readOnly: true
        - name: scratch
          emptyDir: {}
