# Made by `python -m bakeoff_core.crds` from core/bakeoff_core/resources.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: judges.bakeoff.dev
spec:
  group: bakeoff.dev
  scope: Namespaced
  names:
    kind: Judge
    listKind: JudgeList
    plural: judges
    singular: judge
    shortNames:
    - bjudge
    categories:
    - bakeoff
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Model
      type: string
      jsonPath: .spec.model
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A model that answers questions about outputs, and how far it agrees with people.
        properties:
          apiVersion:
            type: string
          metadata:
            type: object
          kind:
            type: string
          spec:
            description: A model, and what to ask it.
            properties:
              model:
                description: Any LiteLLM name.
                minLength: 1
                type: string
              baseUrl:
                pattern: ^https?://
                type: string
                description: Your own endpoint, as http://vllm:8000/v1.
              apiKeyEnv:
                pattern: ^\w+$
                type: string
                description: The environment variable that holds the key.
              temperature:
                minimum: 0
                type: number
                description: 'Sampling temperature. Default: the provider''s.'
              maxTokens:
                minimum: 1
                type: integer
                description: The most tokens in a reply.
              extra:
                description: More request parameters, sent as written.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              price:
                description: Overrides the bundled price table.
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
              api:
                enum:
                - chat
                - responses
                - messages
                type: string
                description: 'The API to call. Default: messages for anthropic/ models, and chat wherever it is served.'
              stream:
                description: 'Stream the reply. This adds the measure firstToken, in seconds. Default: false.'
                type: boolean
              version:
                type: string
                description: Names what is behind a `baseUrl` or tools, so verdicts are reused.
              instructions:
                description: What the judge is reviewing, and how.
                type: string
              sees:
                description: 'What it is shown of each case. Default: ["input", "expected", "output"].'
                items:
                  enum:
                  - input
                  - expected
                  - output
                  - trajectory
                  - usage
                  type: string
                type: array
              tools:
                description: What it may call before it answers.
                items:
                  description: Something that a model may call.
                  properties:
                    builtin:
                      type: string
                      description: Web search, with the key in SERPER_API_KEY.
                      enum:
                      - serper
                    mcp:
                      description: The tools of an MCP server.
                      properties:
                        url:
                          description: Its streamable HTTP endpoint.
                          pattern: ^https?://
                          type: string
                        headersFromEnv:
                          description: Headers, each read from an environment variable.
                          type: object
                          additionalProperties:
                            pattern: ^\w+$
                            type: string
                      required:
                      - url
                      type: object
                    python:
                      maxLength: 253
                      pattern: ^[\w.]+:[\w.]+$
                      type: string
                      description: A function, as module:name.
                  type: object
                  x-kubernetes-validations:
                  - rule: '[has(self.builtin), has(self.mcp), has(self.python)].exists_one(x, x)'
                    message: set exactly one of builtin, mcp, python
                maxItems: 64
                type: array
              questions:
                description: Each can be a metric.
                items:
                  description: A yes/no question, unless it has levels or is pairwise.
                  properties:
                    ask:
                      description: A template for the question.
                      type: string
                    levels:
                      items:
                        type: string
                      maxItems: 20
                      minItems: 2
                      type: array
                      description: Its answers, from worst to best.
                    preset:
                      enum:
                      - faithful
                      - relevant
                      - correct
                      type: string
                      description: In place of `ask`.
                    context:
                      type: string
                      description: 'What the answer should rest on: a column, or else JMESPath into the output.'
                    name:
                      description: Unique in its Judge.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*$
                      type: string
                    pairwise:
                      description: 'Compare with the baseline''s output, in both orders. Default: false.'
                      type: boolean
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - rule: '[has(self.ask), has(self.preset)].exists_one(x, x)'
                    message: set exactly one of ask, preset
                  - rule: '!has(self.preset) || self.preset != ''faithful'' || has(self.context)'
                    message: '`faithful` needs `context`'
                  - rule: '!has(self.levels) || !has(self.pairwise) || !self.pairwise'
                    message: a question has `levels` or is `pairwise`, not both
                maxItems: 64
                minItems: 1
                type: array
              calibration:
                description: Check it against people's labels.
                properties:
                  labels:
                    description: Rows of input, output (and other, if pairwise), question and label.
                    properties:
                      cases:
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                        description: The rows themselves.
                      path:
                        type: string
                        description: A CSV, TSV, JSON, JSONL, YAML, Parquet or xlsx file, or one in gzip.
                      url:
                        pattern: ^(https?|s3|gs|hf)://
                        type: string
                        description: Such a file at https, s3, gs or hf.
                      sha256:
                        pattern: ^[0-9a-fA-F]{64}$
                        type: string
                        description: The digest that the file must have.
                      encoding:
                        type: string
                        description: For text that is not UTF-8 or UTF-16, such as windows-1252.
                      columns:
                        items:
                          type: string
                        type: array
                        description: The names of the columns, for a file with no header.
                      rows:
                        type: string
                        description: Where a JSON or YAML file has its rows, as data.paragraphs.qas.
                      sheet:
                        type: string
                        description: The sheet to read, in a workbook that has several.
                    type: object
                    x-kubernetes-validations:
                    - rule: '[has(self.cases), has(self.path), has(self.url)].exists_one(x, x)'
                      message: set exactly one of cases, path, url
                    - rule: '!has(self.cases) || size(self.cases) > 0'
                      message: '`cases` is empty; add at least one row'
                  minKappa:
                    maximum: 1
                    minimum: -1
                    type: number
                    description: Below this the Judge is not Ready.
                  tune:
                    description: 'Pick worked examples from half the labels, if they help on the other half. Default: false.'
                    type: boolean
                  budget:
                    description: The most that one calibration may spend, in all its tries.
                    properties:
                      usd:
                        minimum: 0
                        type: number
                        description: Dollars. Every model then needs a price and `maxTokens`.
                      calls:
                        minimum: 0
                        type: integer
                        description: Model and HTTP requests, with retries, but for throttled ones.
                      tokens:
                        minimum: 0
                        type: integer
                        description: Input and output tokens. Every model then needs `maxTokens`.
                      time:
                        description: Time spent running, such as 2h.
                        exclusiveMinimum: true
                        minimum: 0
                        pattern: ^((\d+(?:\.\d+)?)(ms|s|m|h|d))+$
                        allOf:
                        - pattern: '[1-9]'
                        not:
                          enum:
                          - true
                          - false
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  files:
                    description: As in an Experiment.
                    items:
                      description: Files for a runner's working directory. Locally, that directory is the manifest's folder.
                      properties:
                        configMap:
                          maxLength: 253
                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                          type: string
                          description: A ConfigMap whose keys become files.
                        claim:
                          maxLength: 253
                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                          type: string
                          description: A PersistentVolumeClaim, mounted read-only. Needs `at`.
                        at:
                          description: The folder that holds them, under the working directory.
                          maxLength: 253
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - rule: '[has(self.configMap), has(self.claim)].exists_one(x, x)'
                        message: set exactly one of configMap, claim
                      - rule: '!has(self.claim) || has(self.at) && self.at != '''''
                        message: a claim needs `at`, the folder to mount it in
                      - rule: '!has(self.at) || !self.at.matches(''^/|(^|/)[.][.](/|$)'')'
                        message: '`at` must be a relative path inside the working directory'
                    maxItems: 64
                    type: array
                  runner:
                    description: As in an Experiment.
                    properties:
                      image:
                        description: 'An image with bakeoff installed. Default: the chart''s runner image.'
                        type: string
                      env:
                        description: Environment variables, as in a container.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      envFrom:
                        description: Secrets and ConfigMaps to read variables from, as in a container.
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      resources:
                        description: Requests and limits, as in a container.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      replicas:
                        description: 'Pods for each variant. Default: 1.'
                        maximum: 1000
                        minimum: 1
                        type: integer
                      pod:
                        description: Scheduling and identity of the pods.
                        properties:
                          labels:
                            description: Extra pod labels. Kueue's go on the Job or RayJob.
                            type: object
                            additionalProperties:
                              type: string
                          annotations:
                            description: Extra pod annotations.
                            type: object
                            additionalProperties:
                              type: string
                          nodeSelector:
                            description: As in a pod.
                            type: object
                            additionalProperties:
                              type: string
                          tolerations:
                            description: As in a pod.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          affinity:
                            description: As in a pod.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          serviceAccountName:
                            description: As in a pod. Its API token is mounted only when this is set.
                            type: string
                          imagePullSecrets:
                            description: As in a pod.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          priorityClassName:
                            description: As in a pod.
                            type: string
                          runtimeClassName:
                            description: As in a pod.
                            type: string
                          securityContext:
                            description: As in a pod. Laid over settings that meet `restricted`.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          volumes:
                            description: As in a pod.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          volumeMounts:
                            description: As in a container. Only the runner's container gets them.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                          initContainers:
                            description: As in a pod. By default, each has the runner's image, resources and security context.
                            items:
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            type: array
                        type: object
                      ray:
                        description: Use Ray in place of a plain Job.
                        properties:
                          workers:
                            description: 'How many actors evaluate. They share `limits.concurrency`. Default: 2.'
                            maximum: 1000
                            minimum: 1
                            type: integer
                          address:
                            description: 'An existing Ray to use: ray://HOST:10001, or HOST:6379 or auto on its nodes.'
                            maxLength: 300
                            type: string
                          cpus:
                            description: 'CPUs for each actor. Default: 1.'
                            exclusiveMinimum: true
                            type: number
                            minimum: 0
                          gpus:
                            description: 'GPUs for each actor. Default: 0.'
                            minimum: 0
                            type: number
                        type: object
                    type: object
                required:
                - labels
                type: object
            required:
            - model
            - questions
            type: object
            x-kubernetes-validations:
            - rule: '!has(self.questions) || self.questions.all(a, self.questions.exists_one(b, a.name == b.name))'
              message: two questions have the same name; give each its own
          status:
            description: Whether the Judge may be used, and its agreement with people.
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
              questions:
                description: For each question that has labels.
                items:
                  description: How far a Judge agrees with people on one question.
                  properties:
                    name:
                      description: The question.
                      type: string
                    labels:
                      description: The labels that it was measured on.
                      type: integer
                    missing:
                      description: 'Labels on which the judge gave no verdict. Default: 0.'
                      type: integer
                    accuracy:
                      description: The share of verdicts that equal the label.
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
                    kappa:
                      description: Cohen's kappa.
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
                    weightedKappa:
                      type: number
                      description: 'Levels: kappa in which a near miss counts little.'
                    levelBias:
                      type: number
                      description: 'Levels: by how many its mean verdict is above the labels''.'
                    confusion:
                      description: Counts by label, then by verdict.
                      type: object
                      additionalProperties:
                        type: object
                        additionalProperties:
                          type: integer
                    positionBias:
                      description: 'Pairwise: 1 if the answer shown first always wins, -1 if the second does, 0 with no bias.'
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
                    consistency:
                      description: 'Pairwise: the share judged alike in both orders.'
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
                    kappaOriginal:
                      description: 'Pairwise: kappa with `output` shown first.'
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
                    kappaSwapped:
                      description: 'Pairwise: kappa with `other` shown first.'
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
                    tuning:
                      description: What `tune` found.
                      properties:
                        outcome:
                          description: If Kept, the Judge is shown the examples, and the question's figures are of the other half.
                          enum:
                          - Kept
                          - NoBetter
                          - NoExamples
                          - NoVerdicts
                          - TooFewLabels
                          type: string
                        examples:
                          description: 'The worked examples that were tried. Default: 0.'
                          type: integer
                        kappaBefore:
                          type: number
                          description: Kappa on the other half, without the examples.
                        kappaAfter:
                          type: number
                          description: Kappa on the other half, with the examples.
                      required:
                      - outcome
                      type: object
                  required:
                  - name
                  - labels
                  - accuracy
                  - kappa
                  - confusion
                  type: object
                type: array
            type: object
            default:
              observedGeneration: -1
        required:
        - metadata
        - spec
        type: object
