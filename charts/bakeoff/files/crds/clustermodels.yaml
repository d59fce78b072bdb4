# Made by `python -m bakeoff_core.crds` from core/bakeoff_core/resources.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustermodels.bakeoff.dev
spec:
  group: bakeoff.dev
  scope: Cluster
  names:
    kind: ClusterModel
    listKind: ClusterModelList
    plural: clustermodels
    singular: clustermodel
    shortNames:
    - bmodel
    categories: []
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Model
      type: string
      jsonPath: .spec.model
    - name: Concurrency
      type: integer
      jsonPath: .spec.limits.concurrency
    - name: Per minute
      type: number
      jsonPath: .spec.limits.requestsPerMinute
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A model that every namespace can name as cluster/NAME.
        properties:
          apiVersion:
            type: string
          metadata:
            type: object
          kind:
            type: string
          spec:
            description: A model's endpoint, price and limits.
            properties:
              model:
                description: Any LiteLLM name, such as openai/qwen3.
                maxLength: 253
                minLength: 1
                type: string
              baseUrl:
                pattern: ^https?://
                type: string
                description: Your own endpoint, as http://vllm:8000/v1.
              apiKeyEnv:
                pattern: ^\w+$
                type: string
                description: The variable that holds the key, in each namespace.
              api:
                enum:
                - chat
                - responses
                - messages
                type: string
                description: The API to call by default.
              price:
                description: Overrides the bundled price table, and a team's own price.
                properties:
                  inputPerMillion:
                    description: Dollars for a million input tokens.
                    minimum: 0
                    type: number
                  outputPerMillion:
                    description: Dollars for a million output tokens.
                    minimum: 0
                    type: number
                required:
                - inputPerMillion
                - outputPerMillion
                type: object
              limits:
                description: How fast all its users together may go.
                properties:
                  concurrency:
                    maximum: 100000
                    minimum: 1
                    type: integer
                    description: Requests in flight at once.
                  requestsPerMinute:
                    exclusiveMinimum: true
                    type: number
                    description: Requests a minute, retries included.
                    minimum: 0
                type: object
            required:
            - model
            type: object
            x-kubernetes-validations:
            - rule: '!self.model.startsWith(''cluster/'')'
              message: name the model itself, and not another ClusterModel
        required:
        - metadata
        - spec
        type: object
