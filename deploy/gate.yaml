# Blocks a start that would fail or lose data. A patch for the brokers' StatefulSet: see docs/kubernetes.md.
spec:
  template:
    spec:
      initContainers:
        - name: kafsck
          image: kafsck:0.2.0
          command: [kafsck, check, --gate, --allow-empty]
          # Every volume of the node, that of the metadata log included, and any other option of `kafsck check`.
          args: [/var/lib/kafka/data]
          volumeMounts:
            - name: data
              mountPath: /var/lib/kafka/data
              readOnly: true
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # The broker's user. The gate checks that this user can write the files.
            runAsUser: 1000
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
