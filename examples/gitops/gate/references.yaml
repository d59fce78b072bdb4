# Where bakeoff's resources name a ConfigMap or a Secret, so that kustomize writes the generated name there.
nameReference:
  - kind: ConfigMap
    version: v1
    fieldSpecs:
      - {group: bakeoff.dev, kind: Experiment, path: spec/files/configMap}
      - {group: bakeoff.dev, kind: Experiment, path: spec/runner/envFrom/configMapRef/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/runner/env/valueFrom/configMapKeyRef/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/variants/runner/envFrom/configMapRef/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/variants/runner/env/valueFrom/configMapKeyRef/name}
      - {group: bakeoff.dev, kind: Judge, path: spec/calibration/files/configMap}
      - {group: bakeoff.dev, kind: Judge, path: spec/calibration/runner/envFrom/configMapRef/name}
      - {group: bakeoff.dev, kind: Judge, path: spec/calibration/runner/env/valueFrom/configMapKeyRef/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/runner/pod/volumes/configMap/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/runner/pod/volumes/projected/sources/configMap/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/runner/pod/initContainers/envFrom/configMapRef/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/runner/pod/initContainers/env/valueFrom/configMapKeyRef/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/variants/runner/pod/volumes/configMap/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/variants/runner/pod/volumes/projected/sources/configMap/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/variants/runner/pod/initContainers/envFrom/configMapRef/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/variants/runner/pod/initContainers/env/valueFrom/configMapKeyRef/name}
      - {group: bakeoff.dev, kind: Judge, path: spec/calibration/runner/pod/volumes/configMap/name}
      - {group: bakeoff.dev, kind: Judge, path: spec/calibration/runner/pod/volumes/projected/sources/configMap/name}
      - {group: bakeoff.dev, kind: Judge, path: spec/calibration/runner/pod/initContainers/envFrom/configMapRef/name}
      - {group: bakeoff.dev, kind: Judge, path: spec/calibration/runner/pod/initContainers/env/valueFrom/configMapKeyRef/name}
  - kind: Secret
    version: v1
    fieldSpecs:
      - {group: bakeoff.dev, kind: Experiment, path: spec/runner/envFrom/secretRef/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/runner/env/valueFrom/secretKeyRef/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/variants/runner/envFrom/secretRef/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/variants/runner/env/valueFrom/secretKeyRef/name}
      - {group: bakeoff.dev, kind: Judge, path: spec/calibration/runner/envFrom/secretRef/name}
      - {group: bakeoff.dev, kind: Judge, path: spec/calibration/runner/env/valueFrom/secretKeyRef/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/runner/pod/volumes/secret/secretName}
      - {group: bakeoff.dev, kind: Experiment, path: spec/runner/pod/volumes/projected/sources/secret/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/runner/pod/initContainers/envFrom/secretRef/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/runner/pod/initContainers/env/valueFrom/secretKeyRef/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/variants/runner/pod/volumes/secret/secretName}
      - {group: bakeoff.dev, kind: Experiment, path: spec/variants/runner/pod/volumes/projected/sources/secret/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/variants/runner/pod/initContainers/envFrom/secretRef/name}
      - {group: bakeoff.dev, kind: Experiment, path: spec/variants/runner/pod/initContainers/env/valueFrom/secretKeyRef/name}
      - {group: bakeoff.dev, kind: Judge, path: spec/calibration/runner/pod/volumes/secret/secretName}
      - {group: bakeoff.dev, kind: Judge, path: spec/calibration/runner/pod/volumes/projected/sources/secret/name}
      - {group: bakeoff.dev, kind: Judge, path: spec/calibration/runner/pod/initContainers/envFrom/secretRef/name}
      - {group: bakeoff.dev, kind: Judge, path: spec/calibration/runner/pod/initContainers/env/valueFrom/secretKeyRef/name}
