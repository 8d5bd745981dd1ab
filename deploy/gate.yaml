# Holds back a start that would fail or lose data. A patch for the brokers' StatefulSet: see docs/kubernetes.md.
spec:
  template:
    spec:
      initContainers:
        - name: kafsck
          image: kafsck:0.1.0
          command:
            - sh
            - -euc
            - |
              # A new volume has nothing to lose. One that cannot be listed ends the script here.
              first_file=$(find -H "$@" -name lost+found -prune -o ! -type d -print -quit)
              if [ -z "$first_file" ]; then
                echo "Nothing is stored yet, so the broker may start."
                exit 0
              fi
              exec kafsck check --gate "$@"
            - gate
          # Every volume of the node, that of the metadata log included.
          args: [/var/lib/kafka/data]
          volumeMounts:
            - name: data
              mountPath: /var/lib/kafka/data
              readOnly: true
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            # The broker's user.
            runAsUser: 1000
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
