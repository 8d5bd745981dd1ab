# A pod with one stopped broker's volume mounted for writing, in which to run kafsck. Put the broker's pod name in
# place of kafka-0: see docs/kubernetes.md.
apiVersion: v1
kind: Pod
metadata:
  name: kafsck-kafka-0
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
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
      command: [tail, -f, /dev/null]
      workingDir: /scratch
      volumeMounts:
        - name: data
          mountPath: /var/lib/kafka/data
        # For digests and exports.
        - name: scratch
          mountPath: /scratch
      securityContext:
        # The broker's user, which is 1001 under Strimzi. No fsGroup: it would change the owners of the files.
        runAsUser: 1000
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
  volumes:
    - name: data
      persistentVolumeClaim:
        claimName: data-kafka-0
    - name: scratch
      emptyDir: {}
