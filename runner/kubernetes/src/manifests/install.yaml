# Ringwall's sandboxes run in this namespace. Keep nothing else in it.
apiVersion: v1
kind: Namespace
metadata:
  name: {{ namespace }}
  labels:
    # The wall needs capabilities in its pod's own user namespace, which `baseline` refuses. The
    # admission policies below take the place of that standard.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ pod_policy }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}
  matchConditions:
    # A pod that an earlier policy admitted must still be able to lose its finalizer.
    - name: has-a-new-spec
      expression: request.operation == 'CREATE' || object.spec != oldObject.spec
  variables:
    - name: appliances
      expression: {{ appliances }}
    - name: pod
      expression: "request.kind.kind == 'Job' ? dyn(object).spec.template : dyn(object)"
    - name: spec
      expression: variables.pod.spec
    - name: regular
      expression: variables.spec.?initContainers.orValue([]) + variables.spec.containers
    - name: debug
      expression: variables.spec.?ephemeralContainers.orValue([])
    - name: own
      expression: variables.regular.filter(c, c.name in ['load', 'wall', 'keeper'])
    - name: cell
      expression: variables.regular.filter(c, !(c.name in ['load', 'wall', 'keeper']))
  # Each list of fields names what is allowed, so a field of a later Kubernetes is refused.
  validations:
    - message: the pod has a field that Ringwall's has not
      expression: >-
        variables.spec.all(field, field in ['automountServiceAccountToken', 'containers', 'dnsPolicy',
          'enableServiceLinks', 'ephemeralContainers', 'hostUsers', 'hostname', 'imagePullSecrets',
          'initContainers', 'nodeSelector', 'preemptionPolicy', 'priority', 'priorityClassName',
          'restartPolicy', 'schedulerName', 'securityContext', 'serviceAccount', 'serviceAccountName',
          'terminationGracePeriodSeconds', 'tolerations', 'volumes']
          || field == 'nodeName' && request.operation == 'UPDATE')
        && (request.kind.kind != 'Job' || !has(variables.spec.priorityClassName)
          && variables.pod.?metadata.?annotations.orValue({}).all(name, name.startsWith('ringwall.')))
    - message: the pod needs a user namespace, the runtime's seccomp profile, no token and no restarts
      expression: >-
        !variables.spec.?hostUsers.orValue(true)
        && !variables.spec.?automountServiceAccountToken.orValue(true)
        && !variables.spec.?enableServiceLinks.orValue(true)
        && variables.spec.restartPolicy == 'Never'
        && variables.spec.securityContext.all(field, field == 'seccompProfile')
        && variables.spec.?securityContext.?seccompProfile.?type.orValue('') == 'RuntimeDefault'
    - message: each volume must be an emptyDir
      expression: variables.spec.?volumes.orValue([]).all(v, has(v.emptyDir))
    - message: the containers must be load, and then the wall, the keeper and the cell's
      expression: >-
        variables.spec.?initContainers.orValue([]).map(c, c.name) == ['load']
        && variables.own.map(c, c.name) == ['load', 'wall', 'keeper']
        && variables.spec.containers[0].name == 'wall'
        && variables.cell.all(c, c.name.matches('^(agent|copy-[0-9]+)$'))
    - message: a container has a field that Ringwall's have not
      expression: >-
        variables.regular.all(c, c.all(field, field in ['command', 'env', 'image', 'imagePullPolicy',
          'name', 'resources', 'securityContext', 'terminationMessagePath', 'terminationMessagePolicy',
          'volumeMounts'] || field in ['args', 'workingDir'] && !(c.name in ['load', 'wall', 'keeper']))
          && c.?terminationMessagePath.orValue('/dev/termination-log') == '/dev/termination-log'
          && c.?volumeMounts.orValue([]).all(m,
            m.all(field, field in ['mountPath', 'name', 'readOnly', 'subPath'])))
    - message: each container needs limits on CPUs and memory, and may ask for no device
      expression: >-
        variables.regular.all(c, ['cpu', 'memory'].all(name, name in c.?resources.?limits.orValue({}))
          && c.resources.limits.all(name, name in ['cpu', 'ephemeral-storage', 'memory']))
    - message: only the wall may have a capability or be root, it needs its own, and no container may gain any
      expression: >-
        (variables.regular + variables.debug).all(c, has(c.securityContext)
          && c.securityContext.all(field, field in ['allowPrivilegeEscalation', 'capabilities',
            'readOnlyRootFilesystem', 'runAsGroup', 'runAsNonRoot', 'runAsUser', 'seccompProfile'])
          && c.securityContext.?seccompProfile.?type.orValue('RuntimeDefault') == 'RuntimeDefault'
          && !c.securityContext.?allowPrivilegeEscalation.orValue(true)
          && c.securityContext.?capabilities.?drop.orValue([]) == ['ALL']
          && (c.name == 'wall'
            ? c.securityContext.?runAsUser.orValue(1) == 0 && c.securityContext.capabilities.?add.orValue([])
              == ['NET_ADMIN', 'SETGID', 'SETPCAP', 'SETUID', 'SYS_ADMIN']
            : !has(c.securityContext.capabilities.add)
              && c.securityContext.?runAsUser.orValue(c.securityContext.?runAsNonRoot.orValue(false) ? 1 : 0) != 0))
    - message: load, the wall and the keeper must be the appliance that this policy names, with their own commands
      expression: >-
        variables.own.all(c, c.image in variables.appliances
          && c.?command.orValue([]) == ['/ringwall/ringwall-proxy', 'pod', string(c.name)]
          && c.securityContext.?readOnlyRootFilesystem.orValue(false))
    - message: load, the wall and the keeper must have their own variables and mounts
      expression: >-
        variables.own.all(c,
          c.?env.orValue([]).map(e, e.name + '=' + e.?valueFrom.?fieldRef.?fieldPath.orValue(''))
            == (c.name == 'wall' ? ['RINGWALL_NODE=status.hostIPs'] : [])
          && c.?volumeMounts.orValue([]).map(m, m.name + m.?subPath.orValue('') + ':' + m.mountPath)
            == (c.name == 'wall'
              ? ['orders:/pod/orders', 'private:/pod/private', 'state:/pod/state', 'wall:/run/wall']
              : ['files:/pod', 'orders:/pod/orders', 'private:/pod/private', 'state:/pod/state']))
    - message: a container of the cell must start with init, and have nothing of the proxy's or the cluster's
      expression: >-
        variables.cell.all(c, c.?command.orValue([]) == ['/ringwall/ringwall-init', 'pod', 'attend']
          && c.?env.orValue([]).all(e, !has(e.valueFrom))
          && c.?volumeMounts.orValue([]).exists(m, m.mountPath == '/ringwall/ringwall-init'
            && m.name == 'files' && m.?subPath.orValue('') == 'init' && m.?readOnly.orValue(false))
          && c.volumeMounts.all(m, m.name in ['tmp', 'var-tmp', 'shm']
            || m.name == 'files' && m.?subPath.orValue('').matches('^[0-9a-f]{32}(/|$)')
            || m.?readOnly.orValue(false) && (m.name == 'orders' || m.name == 'files' && m.?subPath.orValue('') == 'init')))
    - message: a debug container may look only at the agent, and mount nothing
      expression: >-
        variables.debug.all(c, c.?targetContainerName.orValue('agent') == 'agent'
          && c.?env.orValue([]).all(e, !has(e.valueFrom))
          && c.all(field, field in ['args', 'command', 'env', 'image', 'imagePullPolicy', 'name',
            'resources', 'securityContext', 'stdin', 'stdinOnce', 'targetContainerName',
            'terminationMessagePath', 'terminationMessagePolicy', 'tty', 'workingDir']))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ exec_policy }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CONNECT], resources: [pods/exec, pods/attach]}
  validations:
    # An exec gets its container's capabilities, and one that names no container goes to the first.
    - message: no exec into the wall
      expression: "!(object.?container.orValue('') in ['', 'wall'])"
{%- for policy in [pod_policy, exec_policy] %}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ policy }}
spec:
  policyName: {{ policy }}
  validationActions: [Deny]
  matchResources:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ namespace }}
{%- endfor %}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: ringwall
  namespace: {{ namespace }}
spec:
  hard:
    pods: {{ pods }}
    count/jobs.batch: {{ jobs }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ringwall-runner
  namespace: {{ namespace }}
rules:
{%- for rule in rules %}
  - {{ rule }}
{%- endfor %}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ringwall-runner
  namespace: {{ namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ringwall-runner}
subjects:
{%- for subject in subjects %}
  - {{ subject }}
{%- endfor %}
