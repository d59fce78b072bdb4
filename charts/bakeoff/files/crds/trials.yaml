# Made by `python -m bakeoff_core.crds` from core/bakeoff_core/resources.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: trials.bakeoff.dev
spec:
  group: bakeoff.dev
  scope: Namespaced
  names:
    kind: Trial
    listKind: TrialList
    plural: trials
    singular: trial
    shortNames:
    - btrial
    categories:
    - bakeoff
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Experiment
      type: string
      jsonPath: .spec.experiment
    - name: Variant
      type: string
      jsonPath: .spec.variant
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Cases
      type: integer
      jsonPath: .status.cases
    - name: Score
      type: number
      jsonPath: .status.score
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: One variant with one set of parameters. The operator makes them, and you may add or stop one.
        properties:
          apiVersion:
            type: string
          metadata:
            type: object
          kind:
            type: string
          spec:
            description: Which point to evaluate.
            properties:
              experiment:
                description: The Experiment whose current run it joins.
                maxLength: 253
                pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                type: string
              variant:
                description: The variant to start from.
                maxLength: 63
                pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*$
                type: string
              params:
                description: Paths into the variant, and their values.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              stop:
                description: 'Evaluate no more cases. Default: false.'
                type: boolean
            required:
            - experiment
            - variant
            type: object
          status:
            description: The Trial's entry in the scorecard.
            properties:
              name:
                description: The variant's name, then its parameters in brackets.
                type: string
              variant:
                description: The variant.
                type: string
              params:
                description: What was set over it.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              phase:
                description: 'Pending, Running, Paused, Succeeded, Pruned or Failed. Default: "Pending".'
                enum:
                - Pending
                - Running
                - Paused
                - Succeeded
                - Pruned
                - Failed
                type: string
              message:
                type: string
                description: Why it failed or was pruned.
              role:
                description: 'An anchor never wins. Default: "contestant".'
                enum:
                - contestant
                - anchor
                - earlierRun
                type: string
              number:
                description: 'Its place in the order in which Trials were made. Default: 0.'
                type: integer
              split:
                enum:
                - search
                - holdout
                type: string
                description: 'With a holdout: where it was measured.'
              searchScore:
                type: number
                description: Its score on the search's cases, or the F1 that ranks it.
              vsBest:
                type: number
                description: 'If it and `best` lack different results: its mean less the best''s, on those that both have.'
              parent:
                type: string
                description: The Trial that a prompt optimizer derived it from.
              cases:
                description: 'Cases evaluated. Default: 0.'
                type: integer
              errors:
                description: 'Outputs that the variant failed to give. Each scores 0. Default: 0.'
                type: integer
              missing:
                description: 'Outputs or scores lost to a fault around the variant. Default: 0.'
                type: integer
              truncated:
                description: 'Replies that `maxTokens` cut short. Default: 0.'
                type: integer
              metrics:
                description: By name.
                type: object
                additionalProperties:
                  description: One metric of one Trial.
                  properties:
                    mean:
                      description: The mean over cases, or groups.
                      type: number
                    stderr:
                      description: Its standard error.
                      type: number
                    low:
                      type: number
                      description: The interval's lower end.
                    high:
                      type: number
                      description: The interval's upper end.
                    cases:
                      description: The cases that it was measured on.
                      type: integer
                    groups:
                      type: integer
                      description: 'If some of those form groups: how many units the mean is over.'
                    caseMean:
                      type: number
                      description: 'With groups: the mean with each case counting once.'
                    vsBaseline:
                      description: Against the baseline.
                      properties:
                        delta:
                          description: This Trial's mean less the baseline's, on the cases that both have.
                          type: number
                        stderr:
                          description: Its standard error.
                          type: number
                        low:
                          type: number
                          description: The interval's lower end.
                        high:
                          type: number
                          description: The interval's upper end.
                        fixed:
                          description: Cases that got better.
                          type: integer
                        broke:
                          description: Cases that got worse.
                          type: integer
                      required:
                      - delta
                      - stderr
                      - fixed
                      - broke
                      type: object
                    p50:
                      type: number
                      description: The median, for a measure.
                    p95:
                      type: number
                      description: The 95th percentile, for a measure.
                    passAtK:
                      items:
                        type: number
                      type: array
                      description: 'With repeats: any of k tries passes, for k = 1, 2, ...'
                    passAllK:
                      items:
                        type: number
                      type: array
                      description: 'With repeats: all of k tries pass (pass^k).'
                    corrected:
                      description: A judge's mean, corrected by people's labels.
                      properties:
                        mean:
                          description: The mean over cases, or groups.
                          type: number
                        stderr:
                          description: Its standard error.
                          type: number
                        low:
                          type: number
                          description: The interval's lower end.
                        high:
                          type: number
                          description: The interval's upper end.
                      required:
                      - mean
                      - stderr
                      type: object
                    average:
                      enum:
                      - macro
                      - weighted
                      type: string
                      description: 'If `mean` is an F1: how it is averaged.'
                    classCount:
                      type: integer
                      description: How many classes that average is over.
                    classes:
                      description: 'For leading Trials: up to 200 classes, worst first.'
                      type: object
                      additionalProperties:
                        description: One class of a `classification` metric.
                        properties:
                          cases:
                            description: The cases that truly have it.
                            type: integer
                          precision:
                            description: The share of its predictions that are right, if it has any.
                            properties:
                              mean:
                                description: The mean over cases, or groups.
                                type: number
                              stderr:
                                description: Its standard error.
                                type: number
                              low:
                                type: number
                                description: The interval's lower end.
                              high:
                                type: number
                                description: The interval's upper end.
                            required:
                            - mean
                            - stderr
                            type: object
                          recall:
                            description: The share of its cases that were found.
                            properties:
                              mean:
                                description: The mean over cases, or groups.
                                type: number
                              stderr:
                                description: Its standard error.
                                type: number
                              low:
                                type: number
                                description: The interval's lower end.
                              high:
                                type: number
                                description: The interval's upper end.
                            required:
                            - mean
                            - stderr
                            type: object
                          f1:
                            description: The harmonic mean of the two.
                            properties:
                              mean:
                                description: The mean over cases, or groups.
                                type: number
                              stderr:
                                description: Its standard error.
                                type: number
                              low:
                                type: number
                                description: The interval's lower end.
                              high:
                                type: number
                                description: The interval's upper end.
                            required:
                            - mean
                            - stderr
                            type: object
                        required:
                        - cases
                        - recall
                        - f1
                        type: object
                    confusion:
                      description: Their outputs by true class, then by prediction. Only the 200 commonest mistakes are listed.
                      type: object
                      additionalProperties:
                        type: object
                        additionalProperties:
                          type: integer
                  required:
                  - mean
                  - stderr
                  - cases
                  type: object
              slices:
                description: '`score` for each value of `dataset.slices`.'
                items:
                  description: '`score` on the cases that share one value of a column.'
                  properties:
                    mean:
                      description: The mean over cases, or groups.
                      type: number
                    stderr:
                      description: Its standard error.
                      type: number
                    low:
                      type: number
                      description: The interval's lower end.
                    high:
                      type: number
                      description: The interval's upper end.
                    column:
                      description: The column.
                      type: string
                    value:
                      description: Its value.
                      type: string
                    cases:
                      description: How many cases have it.
                      type: integer
                  required:
                  - mean
                  - stderr
                  - column
                  - value
                  - cases
                  type: object
                type: array
              score:
                type: number
                description: The mean of its `score`, rounded.
            type: object
        required:
        - metadata
        - spec
        type: object
