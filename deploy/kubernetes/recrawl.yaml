# A weekly recrawl, which stores only what has changed since the last finished one. It writes to the claim in
# volume.yaml. A run's directory is named after its Job, so a replacement pod resumes it.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: browsercrawl-recrawl
spec:
  schedule: "0 3 * * 0"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 6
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
              command: [tini, -e, "3", --, sh, -c] # status 3 (some pages missed) counts as success
              args:
                - |
                  for directory in $(ls -dr "$SERIES"/* 2>/dev/null); do
                    if browsercrawl status "$directory" --json 2>/dev/null | grep -q '^{"state": "finished"'; then
                      [ "$directory" != "$SERIES/$RUN" ] || exit 0
                      export BROWSERCRAWL_SINCE="$directory"
                      break
                    fi
                  done
                  exec entrypoint crawl --out "$SERIES/$RUN"
              env:
                - {name: BROWSERCRAWL_SEEDS, value: "https://example.org/"}
                - {name: BROWSERCRAWL_CONTACT, value: "https://example.org/about-our-crawls"}
                - {name: BROWSERCRAWL_LOG_FORMAT, value: json}
                - {name: SERIES, value: /crawls/example}
                - name: RUN
                  valueFrom:
                    fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}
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
            - {name: crawls, persistentVolumeClaim: {claimName: browsercrawl}}
            - {name: tmp, emptyDir: {}}
