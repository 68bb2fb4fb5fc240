# One crawl on many nodes, with its queue in PostgreSQL and its archive in S3. The Secret `browsercrawl` holds
# BROWSERCRAWL_DATABASE, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
apiVersion: v1
kind: ConfigMap
metadata:
  name: browsercrawl-crawl
data:
  BROWSERCRAWL_OUT: s3://archive/example
  BROWSERCRAWL_LOG_FORMAT: json
  BROWSERCRAWL_MONITOR__ADDRESS: 0.0.0.0
  BROWSERCRAWL_MONITOR__PORT: "9464"
---
# The coordinator: starts the crawl, fetches pages like a worker, and writes the index and the reports at the end.
apiVersion: batch/v1
kind: Job
metadata:
  name: browsercrawl-crawl
spec:
  backoffLimit: 20
  podFailurePolicy:
    rules:
      - action: Ignore # an eviction does not count towards the backoff limit
        onPodConditions: [{type: DisruptionTarget}]
      - action: FailJob # status 2 (invalid settings) is not retried
        onExitCodes: {operator: In, values: [2]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: browsercrawl}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 60 # to upload the open WARC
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
          args: [crawl, "https://example.org/", --contact, "https://example.org/about-our-crawls"]
          envFrom:
            - configMapRef: {name: browsercrawl-crawl}
            - secretRef: {name: browsercrawl}
          ports:
            - {name: monitor, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            timeoutSeconds: 10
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
      volumes:
        - {name: crawls, emptyDir: {}} # holds only what is not uploaded yet
        - {name: tmp, emptyDir: {}}
---
# `parallelism` can be changed while the crawl runs.
apiVersion: batch/v1
kind: Job
metadata:
  name: browsercrawl-workers
spec:
  parallelism: 4
  backoffLimit: 50
  podFailurePolicy:
    rules:
      - action: Ignore # an eviction does not count towards the backoff limit
        onPodConditions: [{type: DisruptionTarget}]
      - action: FailJob # status 2 (invalid settings) is not retried
        onExitCodes: {operator: In, values: [2]}
  template:
    metadata:
      labels: {app.kubernetes.io/name: browsercrawl}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 60 # to upload the open WARC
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
          args: [worker]
          envFrom:
            - configMapRef: {name: browsercrawl-crawl}
            - secretRef: {name: browsercrawl}
          ports:
            - {name: monitor, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: monitor}
            timeoutSeconds: 10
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
      volumes:
        - {name: crawls, emptyDir: {}} # holds only what is not uploaded yet
        - {name: tmp, emptyDir: {}}
