# A list of independent jobs, split four ways. Each pod reads its shard from JOB_COMPLETION_INDEX, and a
# replacement pod runs only the unfinished jobs. It writes to the claim in volume.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: browsercrawl-lists
data:
  sites.csv: |
    url,name,max_pages
    https://example.org/,example-org,100
    https://example.net/,example-net,100
---
apiVersion: batch/v1
kind: Job
metadata:
  name: browsercrawl-batch
spec:
  completionMode: Indexed
  completions: 4 # the same as --shards
  parallelism: 4
  backoffLimitPerIndex: 3
  podFailurePolicy:
    rules:
      - action: Ignore # an eviction does not count towards the backoff limit
        onPodConditions: [{type: DisruptionTarget}]
      - action: FailIndex # status 2 (invalid settings) is not retried
        onExitCodes: {operator: In, values: [2]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: browsercrawl}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: browsercrawl
          image: browsercrawl
          command: [tini, -e, "3", --, entrypoint] # status 3 (some pages missed) counts as success
          args: [batch, /lists/sites.csv, --shards, "4", --out, /crawls/sites]
          env:
            - {name: BROWSERCRAWL_CONTACT, value: "https://example.org/about-our-crawls"}
            - {name: BROWSERCRAWL_LOG_FORMAT, value: json}
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi} # these determine the number of tabs
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: crawls, mountPath: /crawls}
            - {name: tmp, mountPath: /tmp}
            - {name: lists, mountPath: /lists, readOnly: true}
      volumes:
        - {name: crawls, persistentVolumeClaim: {claimName: browsercrawl}}
        - {name: lists, configMap: {name: browsercrawl-lists}}
        - {name: tmp, emptyDir: {}}
