---
# `ringwall watch` has a namespace of its own, so that no Job can ever name its Secret.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ namespace }}
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: watch
  namespace: {{ namespace }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: watch
  namespace: {{ namespace }}
data: {{ files }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: watch
  namespace: {{ namespace }}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: {{ storage }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: watch
  namespace: {{ namespace }}
spec:
  replicas: 1
  # Two runners must never have the volume at once.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: ringwall-watch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ringwall-watch}
      annotations:
        ringwall.settings: {{ files_digest }}
    spec:
      serviceAccountName: watch
      enableServiceLinks: false
      imagePullSecrets: {{ pull_secrets }}
      terminationGracePeriodSeconds: 120
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: watch
          image: {{ image }}
          imagePullPolicy: {{ pull_policy }}
          # The first start clones the repository and accepts the policy of its default branch. No later
          # start accepts one.
          command:
            - sh
            - -ec
            - |
              mkdir -p "$HOME"
              if [ ! -e /volume/accepted ]; then
                  rm -rf /volume/project
                  git config --global user.name Ringwall
                  git config --global user.email ringwall@localhost
                  git config --global credential.helper \
                      '!f() { [ -z "$GIT_TOKEN" ] || printf "username=%s\npassword=%s\n" "${GIT_USER:-git}" "$GIT_TOKEN"; }; f'
                  git clone -- "$REPOSITORY" /volume/project
                  ringwall -C /volume/project policy apply --yes
                  touch /volume/accepted
              fi
              cd /volume/project
              ringwall watch --parallel "$PARALLEL" &
              # The shell stays, since a first process must reap what others leave.
              trap 'kill $!; wait $!' TERM
              wait $!
          env:
            - {name: HOME, value: /volume/home}
            - {name: XDG_CONFIG_HOME, value: /settings}
            - {name: RINGWALL_ENGINE, value: kubernetes}
            - {name: REPOSITORY, value: {{ repository }} }
            - {name: PARALLEL, value: {{ parallel }} }
          # Make this Secret yourself, with the models' keys, the forge's token and GIT_TOKEN.
          envFrom:
            - secretRef: {name: watch}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: volume, mountPath: /volume}
            - {name: settings, mountPath: /settings/ringwall, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: volume
          persistentVolumeClaim: {claimName: watch}
        - name: settings
          configMap: {name: watch}
        - name: tmp
          emptyDir: {}
