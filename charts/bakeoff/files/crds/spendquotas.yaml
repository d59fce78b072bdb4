# Made by `python -m bakeoff_core.crds` from core/bakeoff_core/resources.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: spendquotas.bakeoff.dev
spec:
  group: bakeoff.dev
  scope: Namespaced
  names:
    kind: SpendQuota
    listKind: SpendQuotaList
    plural: spendquotas
    singular: spendquota
    shortNames:
    - bquota
    categories: []
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: USD
      type: number
      jsonPath: .spec.usd
    - name: Used USD
      type: number
      jsonPath: .status.used.usd
    - name: Calls
      type: integer
      jsonPath: .spec.calls
    - name: Used calls
      type: integer
      jsonPath: .status.used.calls
    - name: Exhausted
      type: string
      jsonPath: .status.conditions[?(@.type=="Exhausted")].status
    - name: Resets
      type: string
      jsonPath: .status.resetsAt
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: The most that a namespace may spend in a day, a week or a month.
        properties:
          apiVersion:
            type: string
          metadata:
            type: object
          kind:
            type: string
          spec:
            description: One cap over all of a namespace's runs and calibrations. Where there are several, each one holds.
            properties:
              usd:
                minimum: 0
                type: number
                description: Dollars. Every model then needs a price and `maxTokens`.
              calls:
                minimum: 0
                type: integer
                description: Model and HTTP requests that were not throttled.
              tokens:
                minimum: 0
                type: integer
                description: Input and output tokens. Every model then needs `maxTokens`.
              period:
                description: 'It resets at midnight UTC: each day, each Monday, or on the first of the month. Default: "month".'
                enum:
                - day
                - week
                - month
                type: string
            type: object
            x-kubernetes-validations:
            - rule: has(self.usd) || has(self.calls) || has(self.tokens)
              message: set at least one of usd, calls, tokens
          status:
            description: What the namespace has spent in this period.
            properties:
              observedGeneration:
                description: 'The generation that this status speaks of. Default: -1.'
                type: integer
              conditions:
                description: The standard conditions.
                items:
                  description: A standard Kubernetes condition.
                  properties:
                    type:
                      description: What it is about.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    reason:
                      description: Why, as a CamelCase constant.
                      type: string
                    message:
                      description: Why, in words.
                      type: string
                    observedGeneration:
                      description: The generation that it speaks of.
                      type: integer
                    lastTransitionTime:
                      description: When its status last changed.
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - observedGeneration
                  - lastTransitionTime
                  type: object
                type: array
              used:
                description: What was spent, and what killed pods had reserved.
                properties:
                  usd:
                    description: Dollars, for the calls whose price is known.
                    type: number
                  calls:
                    description: Requests that were not throttled.
                    type: integer
                  tokens:
                    description: Input and output tokens.
                    type: integer
                required:
                - usd
                - calls
                - tokens
                type: object
              reserved:
                description: What pods may spend before they ask again.
                properties:
                  usd:
                    description: Dollars, for the calls whose price is known.
                    type: number
                  calls:
                    description: Requests that were not throttled.
                    type: integer
                  tokens:
                    description: Input and output tokens.
                    type: integer
                required:
                - usd
                - calls
                - tokens
                type: object
              resetsAt:
                type: string
                description: When `used` returns to zero.
            type: object
            default:
              observedGeneration: -1
        required:
        - metadata
        - spec
        type: object
