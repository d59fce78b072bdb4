# Made by `python -m bakeoff_core.crds` from core/bakeoff_core/resources.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: experiments.bakeoff.dev
spec:
  group: bakeoff.dev
  scope: Namespaced
  names:
    kind: Experiment
    listKind: ExperimentList
    plural: experiments
    singular: experiment
    shortNames:
    - bexp
    categories:
    - bakeoff
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Progress
      type: string
      jsonPath: .status.progress
    - name: Best
      type: string
      jsonPath: .status.best
    - name: Score
      type: number
      jsonPath: .status.score
    - name: Verdict
      type: string
      jsonPath: .status.verdict
    - name: Spend
      type: number
      jsonPath: .status.spent.usd
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Compares prompts, models, agent teams or code on a dataset, and returns a verdict.
        properties:
          apiVersion:
            type: string
          metadata:
            type: object
          kind:
            type: string
          spec:
            description: What to compare, on which cases, by which metrics.
            properties:
              description:
                description: The question that it answers.
                type: string
              files:
                description: What a runner's working directory holds.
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
              dataset:
                description: The cases.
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
                  traffic:
                    description: Live requests.
                    properties:
                      source:
                        description: The name that the gateway or the decorator reports under.
                        maxLength: 63
                        pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*$
                        type: string
                      sample:
                        description: 'The share of conversations to capture. Default: 0.1.'
                        exclusiveMinimum: true
                        maximum: 1
                        type: number
                        minimum: 0
                      cases:
                        description: 'The verdict comes at this many cases. Default: 200.'
                        maximum: 1000000
                        minimum: 1
                        type: integer
                      waitAtMost:
                        description: 'With fewer cases by then, the verdict is Inconclusive. Default: 86400.'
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
                      keep:
                        description: 'Captured text, and all text derived from it, is deleted after this. Default: 604800.'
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
                    required:
                    - source
                    type: object
                  id:
                    type: string
                    description: 'The column that names a case. Default: a digest of its inputs.'
                  expected:
                    type: string
                    description: The column of right answers, hidden from variants.
                  images:
                    description: Columns of paths, URLs or data URIs, sent as images.
                    items:
                      type: string
                    type: array
                  turns:
                    type: string
                    description: A column of scripted user turns.
                  group:
                    type: string
                    description: A column that ties together rows that are not independent.
                  slices:
                    description: Columns whose values are also reported apart.
                    items:
                      type: string
                    maxItems: 8
                    type: array
                  limit:
                    minimum: 1
                    type: integer
                    description: Use a seeded sample of this many cases.
                  hidden:
                    description: More columns that no variant may see, such as a second answer.
                    items:
                      type: string
                    type: array
                  derive:
                    description: Columns to add or replace, each a Jinja expression over the row, such as answers.text.
                    type: object
                    additionalProperties:
                      type: string
                type: object
                x-kubernetes-validations:
                - rule: '[has(self.cases), has(self.path), has(self.url), has(self.traffic)].exists_one(x, x)'
                  message: set exactly one of cases, path, url, traffic
                - rule: '!has(self.cases) || size(self.cases) > 0'
                  message: '`cases` is empty; add at least one row'
              repeats:
                description: 'How many times each case is run. Default: 1.'
                maximum: 1000
                minimum: 1
                type: integer
              seed:
                description: 'Fixes the order of cases, samples, the holdout and the search. Default: 0.'
                minimum: 0
                type: integer
              defaults:
                description: Merged under each variant of the same kind.
                properties:
                  chat:
                    description: For chat variants.
                    properties:
                      model:
                        description: Any LiteLLM name, such as openai/gpt-5.4-mini or ollama/llama3.2.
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
                      system:
                        type: string
                        description: A template for the system message.
                      prompt:
                        type: string
                        description: A template for the user's message.
                      promptFile:
                        type: string
                        description: A file that holds the prompt's template.
                      messages:
                        items:
                          description: One message of a conversation.
                          properties:
                            role:
                              description: Who speaks.
                              enum:
                              - system
                              - developer
                              - user
                              - assistant
                              type: string
                            content:
                              description: A template.
                              type: string
                          required:
                          - role
                          - content
                          type: object
                        type: array
                        description: A whole conversation, in place of `prompt`.
                      examples:
                        description: Ids of cases to send first as worked examples, with their answers.
                        items:
                          type: string
                        type: array
                      history:
                        type: string
                        description: A column of messages to send first.
                      replay:
                        description: 'Send a captured request as it came, to this model. No tool is executed. Default: false.'
                        type: boolean
                      responseSchema:
                        type: object
                        description: A JSON Schema that the reply must follow.
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  team:
                    description: For team variants.
                    properties:
                      mode:
                        description: 'Each builds on the last, the first delegates, or the commonest answer wins. Default: "sequence".'
                        enum:
                        - sequence
                        - supervisor
                        - vote
                        type: string
                      task:
                        description: A template for the task.
                        type: string
                      maxSteps:
                        description: 'Model calls for the whole team, in one case. Default: 12.'
                        maximum: 1000
                        minimum: 1
                        type: integer
                      agents:
                        description: Its members, in order.
                        items:
                          description: A member of a team. Without a model, it takes the model fields of `defaults.chat`.
                          properties:
                            model:
                              description: Any LiteLLM name, such as openai/gpt-5.4-mini or ollama/llama3.2.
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
                            name:
                              description: Unique in its team.
                              maxLength: 63
                              pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*$
                              type: string
                            system:
                              type: string
                              description: A template for its instructions.
                            tools:
                              description: What it may call.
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
                          required:
                          - name
                          type: object
                        maxItems: 32
                        type: array
                    type: object
                    x-kubernetes-validations:
                    - rule: '!has(self.agents) || self.agents.all(a, self.agents.exists_one(b, a.name == b.name))'
                      message: two agents have the same name; give each its own
                  python:
                    description: For python variants.
                    properties:
                      function:
                        maxLength: 253
                        pattern: ^[\w.]+:[\w.]+$
                        type: string
                        description: module:name of a function (case, config), or an object.
                      config:
                        description: Passed to it as `config`.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  http:
                    description: For http variants.
                    properties:
                      url:
                        description: Where to send each case. A template, whose values are URL-encoded.
                        type: string
                      method:
                        description: 'The HTTP method. Default: "POST".'
                        enum:
                        - GET
                        - POST
                        - PUT
                        type: string
                      body:
                        description: A JSON body, whose strings are templates.
                        x-kubernetes-preserve-unknown-fields: true
                      headers:
                        description: Fixed headers. Keep secrets in `headersFromEnv`.
                        type: object
                        additionalProperties:
                          type: string
                      headersFromEnv:
                        description: Headers, each read from an environment variable.
                        type: object
                        additionalProperties:
                          pattern: ^\w+$
                          type: string
                      output:
                        type: string
                        description: 'JMESPath into the reply, or into each event of a stream. Default: all of it.'
                      expect:
                        description: Wait out replies that come from another release.
                        properties:
                          header:
                            type: string
                            description: A header of the reply, such as x-version.
                          path:
                            type: string
                            description: JMESPath into the reply.
                          equals:
                            description: What it must hold.
                            x-kubernetes-preserve-unknown-fields: true
                          waitAtMost:
                            description: 'If a case gets only other replies for this long, the run stops. Default: 600.'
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
                        required:
                        - equals
                        type: object
                    type: object
                  command:
                    description: For command variants.
                    properties:
                      run:
                        description: The program and its arguments. It reads the case from stdin, as JSON.
                        items:
                          pattern: ^[^\x00]*$
                          type: string
                        maxItems: 256
                        type: array
                    type: object
                type: object
              variants:
                description: The contestants.
                items:
                  description: 'One contestant: exactly one of chat, team, python, command, http, recorded and anchor.'
                  properties:
                    name:
                      description: Unique in its Experiment.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*$
                      type: string
                    version:
                      type: string
                      description: Names the code or weights behind it. Outputs that can change unseen are reused only if set.
                    chat:
                      description: One prompt to one model.
                      properties:
                        model:
                          description: Any LiteLLM name, such as openai/gpt-5.4-mini or ollama/llama3.2.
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
                        system:
                          type: string
                          description: A template for the system message.
                        prompt:
                          type: string
                          description: A template for the user's message.
                        promptFile:
                          type: string
                          description: A file that holds the prompt's template.
                        messages:
                          items:
                            description: One message of a conversation.
                            properties:
                              role:
                                description: Who speaks.
                                enum:
                                - system
                                - developer
                                - user
                                - assistant
                                type: string
                              content:
                                description: A template.
                                type: string
                            required:
                            - role
                            - content
                            type: object
                          type: array
                          description: A whole conversation, in place of `prompt`.
                        examples:
                          description: Ids of cases to send first as worked examples, with their answers.
                          items:
                            type: string
                          type: array
                        history:
                          type: string
                          description: A column of messages to send first.
                        replay:
                          description: 'Send a captured request as it came, to this model. No tool is executed. Default: false.'
                          type: boolean
                        responseSchema:
                          type: object
                          description: A JSON Schema that the reply must follow.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    team:
                      description: Agents that work on one task.
                      properties:
                        mode:
                          description: 'Each builds on the last, the first delegates, or the commonest answer wins. Default: "sequence".'
                          enum:
                          - sequence
                          - supervisor
                          - vote
                          type: string
                        task:
                          description: A template for the task.
                          type: string
                        maxSteps:
                          description: 'Model calls for the whole team, in one case. Default: 12.'
                          maximum: 1000
                          minimum: 1
                          type: integer
                        agents:
                          description: Its members, in order.
                          items:
                            description: A member of a team. Without a model, it takes the model fields of `defaults.chat`.
                            properties:
                              model:
                                description: Any LiteLLM name, such as openai/gpt-5.4-mini or ollama/llama3.2.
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
                              name:
                                description: Unique in its team.
                                maxLength: 63
                                pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*$
                                type: string
                              system:
                                type: string
                                description: A template for its instructions.
                              tools:
                                description: What it may call.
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
                            required:
                            - name
                            type: object
                          maxItems: 32
                          type: array
                      type: object
                      x-kubernetes-validations:
                      - rule: '!has(self.agents) || self.agents.all(a, self.agents.exists_one(b, a.name == b.name))'
                        message: two agents have the same name; give each its own
                    python:
                      description: Your own code.
                      properties:
                        function:
                          maxLength: 253
                          pattern: ^[\w.]+:[\w.]+$
                          type: string
                          description: module:name of a function (case, config), or an object.
                        config:
                          description: Passed to it as `config`.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    command:
                      description: Your own program, in any language.
                      properties:
                        run:
                          description: The program and its arguments. It reads the case from stdin, as JSON.
                          items:
                            pattern: ^[^\x00]*$
                            type: string
                          maxItems: 256
                          type: array
                      type: object
                    http:
                      description: A service.
                      properties:
                        url:
                          description: Where to send each case. A template, whose values are URL-encoded.
                          type: string
                        method:
                          description: 'The HTTP method. Default: "POST".'
                          enum:
                          - GET
                          - POST
                          - PUT
                          type: string
                        body:
                          description: A JSON body, whose strings are templates.
                          x-kubernetes-preserve-unknown-fields: true
                        headers:
                          description: Fixed headers. Keep secrets in `headersFromEnv`.
                          type: object
                          additionalProperties:
                            type: string
                        headersFromEnv:
                          description: Headers, each read from an environment variable.
                          type: object
                          additionalProperties:
                            pattern: ^\w+$
                            type: string
                        output:
                          type: string
                          description: 'JMESPath into the reply, or into each event of a stream. Default: all of it.'
                        expect:
                          description: Wait out replies that come from another release.
                          properties:
                            header:
                              type: string
                              description: A header of the reply, such as x-version.
                            path:
                              type: string
                              description: JMESPath into the reply.
                            equals:
                              description: What it must hold.
                              x-kubernetes-preserve-unknown-fields: true
                            waitAtMost:
                              description: 'If a case gets only other replies for this long, the run stops. Default: 600.'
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
                          required:
                          - equals
                          type: object
                      type: object
                    recorded:
                      description: Outputs that exist already.
                      properties:
                        column:
                          type: string
                          description: A column of the dataset.
                        errorColumn:
                          type: string
                          description: 'With `column`: where this is filled, the output failed.'
                        latencyColumn:
                          type: string
                          description: 'With `column`: the seconds that each output took.'
                        usageColumn:
                          type: string
                          description: 'With `column`: each output''s tokens and `usd`, as an object.'
                        run:
                          type: string
                          description: 'An earlier run: lastPassed, previous, or a tag.'
                        variant:
                          type: string
                          description: 'Whose outputs in that run. Default: its candidate, or its best.'
                        ifNone:
                          type: string
                          description: 'With no such run, leave this out. Default: Inconclusive.'
                          enum:
                          - skip
                      type: object
                      x-kubernetes-validations:
                      - rule: '[has(self.column), has(self.run)].exists_one(x, x)'
                        message: set exactly one of column, run
                    anchor:
                      enum:
                      - majority
                      - zeroShot
                      - oracle
                      type: string
                      description: A floor or a ceiling to read scores against. It never wins.
                    rewrite:
                      description: Changes the model calls that the variant's own code makes.
                      properties:
                        model:
                          minLength: 1
                          type: string
                          description: The model to ask instead, as that address names it.
                        only:
                          type: string
                          description: 'Change only the requests for this model. Default: all but embeddings.'
                        extra:
                          description: Other parameters to set, in the API's own names. A null removes one.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    matrix:
                      description: Paths and their values. Every combination becomes a Trial.
                      type: object
                      additionalProperties:
                        items:
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    runner:
                      description: Laid over the Experiment's runner.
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
                  - name
                  type: object
                  x-kubernetes-validations:
                  - rule: '[has(self.chat), has(self.team), has(self.python), has(self.command), has(self.http), has(self.recorded), has(self.anchor)].exists_one(x, x)'
                    message: set exactly one of chat, team, python, command, http, recorded, anchor
                maxItems: 200
                minItems: 1
                type: array
              baseline:
                maxLength: 63
                pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*$
                type: string
                description: 'What the others are compared with. Default: the first variant.'
              metrics:
                description: Each gives 0..1; `score` is their weighted mean.
                items:
                  description: One check, and its weight in `score`.
                  properties:
                    name:
                      description: Unique in its Experiment.
                      maxLength: 63
                      pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*$
                      type: string
                    weight:
                      description: 'Its weight in `score`; 0 only reports it. Default: 1.'
                      minimum: 0
                      type: number
                    expected:
                      type: string
                      description: 'The column to compare with. Default: `dataset.expected`.'
                    extract:
                      description: Check only a part of the output.
                      properties:
                        regex:
                          type: string
                          description: 'Takes a match: its first group, or all of it.'
                        match:
                          description: 'Which match of `regex` to take. Default: "first".'
                          enum:
                          - first
                          - last
                          type: string
                        path:
                          type: string
                          description: JMESPath into the output, parsed as JSON.
                        oneOf:
                          description: Takes the one of these labels that the output picks.
                          items:
                            type: string
                          type: array
                        expected:
                          description: 'Pick the same part of `expected` too. Default: false.'
                          type: boolean
                      type: object
                    when:
                      type: string
                      description: A column. Rows where it is empty or false are not applicable.
                    variants:
                      items:
                        maxLength: 63
                        pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*$
                        type: string
                      type: array
                      description: Measure only these variants. If that leaves a contestant out, it does not count in `score`.
                    exact:
                      description: The output equals `expected`.
                      properties:
                        strict:
                          description: 'Also compare case, spacing, a final stop, and quotes or marks around it. Default: false.'
                          type: boolean
                        match:
                          description: 'Of a list in `expected`, ask for any one or for all. Default: "any".'
                          enum:
                          - any
                          - all
                          type: string
                        normalize:
                          type: string
                          description: '`squad` compares as SQuAD''s script does: without case, punctuation, a, an and the.'
                          enum:
                          - squad
                        options:
                          type: string
                          description: A template that lists options, as in `A. Lima`. The output must pick the expected label.
                      type: object
                    allowed:
                      description: The output is one of `values`.
                      properties:
                        strict:
                          description: 'Also compare case, spacing, a final stop, and quotes or marks around it. Default: false.'
                          type: boolean
                        values:
                          description: The allowed outputs.
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          minItems: 1
                          type: array
                      required:
                      - values
                      type: object
                    classification:
                      description: F1, with each class's precision and recall.
                      properties:
                        average:
                          description: 'Each class''s F1 counts once, or as often as the class has cases. Default: "macro".'
                          enum:
                          - macro
                          - weighted
                          type: string
                      type: object
                    contains:
                      description: The output holds a text.
                      properties:
                        match:
                          description: 'Of a list in `expected`, ask for any one or for all. Default: "any".'
                          enum:
                          - any
                          - all
                          type: string
                        text:
                          type: string
                          description: 'A template. Default: `expected`.'
                        negate:
                          description: 'Score 1 when it is absent. Default: false.'
                          type: boolean
                        strict:
                          description: 'Also compare letter case. Default: false.'
                          type: boolean
                        partial:
                          description: 'Also find it inside a word or a number, as `negate` always does. Default: false.'
                          type: boolean
                        asAnswer:
                          description: 'The output must give it as its answer, not only mention it. Default: false.'
                          type: boolean
                      type: object
                    regex:
                      description: The output matches a pattern.
                      properties:
                        pattern:
                          description: A Python regular expression.
                          type: string
                        negate:
                          description: 'Score 1 when it does not match. Default: false.'
                          type: boolean
                      required:
                      - pattern
                      type: object
                    number:
                      description: The output's marked or last number is close to `expected`.
                      properties:
                        tolerance:
                          description: 'The largest difference that is still right. Default: 0.'
                          minimum: 0
                          type: number
                      type: object
                    math:
                      description: The output's answer is mathematically equal to `expected`.
                      properties: {}
                      type: object
                    fuzzy:
                      description: Token overlap with `expected`.
                      properties:
                        match:
                          description: 'Of a list in `expected`, ask for any one or for all. Default: "any".'
                          enum:
                          - any
                          - all
                          type: string
                        atLeast:
                          maximum: 1
                          minimum: 0
                          type: number
                          description: Makes it pass or fail at this value.
                        normalize:
                          type: string
                          description: '`squad` compares as SQuAD''s script does: without case, punctuation, a, an and the.'
                          enum:
                          - squad
                      type: object
                    similarity:
                      description: The cosine of embeddings of the output and `expected`.
                      properties:
                        match:
                          description: 'Of a list in `expected`, ask for any one or for all. Default: "any".'
                          enum:
                          - any
                          - all
                          type: string
                        atLeast:
                          maximum: 1
                          minimum: 0
                          type: number
                          description: Makes it pass or fail at this value.
                        model:
                          description: Any LiteLLM name, such as openai/gpt-5.4-mini or ollama/llama3.2.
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
                          description: Names the weights behind a `baseUrl`, so that scores are reused.
                      type: object
                    json:
                      description: The output parses as JSON and fits a schema.
                      properties:
                        schema:
                          type: object
                          description: A JSON Schema that it must also fit.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    fields:
                      description: The share of the expected fields that match, each also reported.
                      properties:
                        strict:
                          description: 'Also compare case, spacing, a final stop, and quotes or marks around it. Default: false.'
                          type: boolean
                      type: object
                    recall:
                      description: The share of the expected list that the output holds.
                      properties: {}
                      type: object
                    precision:
                      description: The share of the output's list that was expected.
                      properties: {}
                      type: object
                    toolCalls:
                      description: The trajectory has the right tool calls.
                      properties:
                        required:
                          description: Tools that must be called.
                          items:
                            type: string
                          type: array
                        forbidden:
                          description: Tools that must not be called.
                          items:
                            type: string
                          type: array
                        atMost:
                          minimum: 0
                          type: integer
                          description: The most calls in all.
                        expected:
                          type: string
                          description: A column of the right calls, with their arguments. No others pass.
                        order:
                          description: 'The calls in `expected` must also be made in that order. Default: false.'
                          type: boolean
                        ignore:
                          description: Tools that are not compared with `expected`, such as look-ups.
                          items:
                            type: string
                          type: array
                      type: object
                    latency:
                      description: The case took little enough time, in seconds.
                      properties:
                        atMost:
                          minimum: 0
                          type: number
                          description: Scores 1 within this, and 0 past it.
                        zeroAt:
                          exclusiveMinimum: true
                          type: number
                          description: Falls from 1 at nothing to 0 at this.
                          minimum: 0
                      type: object
                      x-kubernetes-validations:
                      - rule: '[has(self.atMost), has(self.zeroAt)].exists_one(x, x)'
                        message: set exactly one of atMost, zeroAt
                    cost:
                      description: The case cost little enough, in dollars.
                      properties:
                        atMost:
                          minimum: 0
                          type: number
                          description: Scores 1 within this, and 0 past it.
                        zeroAt:
                          exclusiveMinimum: true
                          type: number
                          description: Falls from 1 at nothing to 0 at this.
                          minimum: 0
                      type: object
                      x-kubernetes-validations:
                      - rule: '[has(self.atMost), has(self.zeroAt)].exists_one(x, x)'
                        message: set exactly one of atMost, zeroAt
                    value:
                      description: The output is itself the score.
                      properties: {}
                      type: object
                    python:
                      description: Your own function.
                      properties:
                        function:
                          description: module:name.
                          maxLength: 253
                          pattern: ^[\w.]+:[\w.]+$
                          type: string
                        config:
                          description: Passed to it as keyword arguments.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - function
                      type: object
                    judge:
                      description: A Judge's answer.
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
                        model:
                          description: Any LiteLLM name, such as openai/gpt-5.4-mini or ollama/llama3.2.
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
                          description: Names the weights behind a `baseUrl`, so that scores are reused.
                        name:
                          maxLength: 253
                          pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                          type: string
                          description: The Judge.
                        question:
                          maxLength: 63
                          pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*$
                          type: string
                          description: 'Its question. Default: the one named as this metric, or its only.'
                      type: object
                      x-kubernetes-validations:
                      - rule: '[has(self.name), has(self.ask), has(self.preset)].exists_one(x, x)'
                        message: set exactly one of name, ask, preset
                      - rule: '[has(self.name), has(self.model)].exists_one(x, x)'
                        message: set exactly one of name, model
                      - rule: '!has(self.preset) || self.preset != ''faithful'' || has(self.context)'
                        message: '`faithful` needs `context`'
                    plugin:
                      description: A check from an installed package.
                      properties:
                        name:
                          description: The entry point's name.
                          type: string
                        config:
                          description: Passed to it as keyword arguments.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - rule: '[has(self.exact), has(self.allowed), has(self.classification), has(self.contains), has(self.regex), has(self.number), has(self.math), has(self.fuzzy), has(self.similarity), has(self.json), has(self.fields), has(self.recall), has(self.precision), has(self.toolCalls), has(self.latency), has(self.cost), has(self.value), has(self.python), has(self.judge), has(self.plugin)].exists_one(x, x)'
                    message: set exactly one of exact, allowed, classification, contains, regex, number, math, fuzzy, similarity, json, fields, recall, precision, toolCalls, latency, cost, value, python, judge, plugin
                  - rule: '!(self.name in [''score'', ''cost'', ''latency'', ''tokens'', ''errors''])'
                    message: score, cost, latency, tokens, errors are always measured; choose another name
                maxItems: 100
                type: array
              rankBy:
                maxLength: 253
                type: string
                description: 'The metric that says who is best. Default: score.'
              user:
                description: Makes each case a conversation with a simulated user.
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
                    description: Names the weights behind a `baseUrl`, so that outputs are reused.
                  instructions:
                    description: A template for who it is, what it knows and what it wants.
                    minLength: 1
                    type: string
                  maxTurns:
                    description: 'The most replies that a variant gives in one conversation. Default: 10.'
                    maximum: 100
                    minimum: 1
                    type: integer
                required:
                - model
                - instructions
                type: object
              race:
                description: Pause Trials that cannot lead.
                properties:
                  enabled:
                    type: boolean
                    description: 'Default: on for a search that cares about `score` alone.'
                  tolerance:
                    description: 'A lead smaller than this is not worth finding. Default: 0.01.'
                    exclusiveMaximum: true
                    minimum: 0
                    type: number
                    maximum: 1
                type: object
              search:
                description: Look for better settings of one variant.
                properties:
                  variant:
                    maxLength: 63
                    pattern: ^[A-Za-z0-9][A-Za-z0-9_-]*$
                    type: string
                    description: 'The variant to tune. Default: the first.'
                  algorithm:
                    description: 'How to propose. Default: "tpe".'
                    enum:
                    - tpe
                    - random
                    - grid
                    - gepa
                    - copro
                    - miprov2
                    - fewShot
                    - agent
                    type: string
                  trials:
                    description: 'The most Trials, counting the variant as written. Default: 20.'
                    maximum: 10000
                    minimum: 1
                    type: integer
                  parallel:
                    description: 'Trials that run at a time. Default: 4.'
                    maximum: 1000
                    minimum: 1
                    type: integer
                  space:
                    description: Paths into the variant, and what each may be.
                    maxProperties: 100
                    type: object
                    additionalProperties:
                      description: 'What one path may be: values, a range, or a text.'
                      properties:
                        values:
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          minItems: 1
                          type: array
                          description: The choices.
                        min:
                          type: number
                          description: The lowest number.
                        max:
                          type: number
                          description: The highest number.
                        step:
                          exclusiveMinimum: true
                          type: number
                          description: The distance between numbers.
                          minimum: 0
                        log:
                          description: 'Spread proposals evenly over orders of magnitude. Default: false.'
                          type: boolean
                        type:
                          enum:
                          - int
                          - float
                          type: string
                          description: 'Default: int if the bounds, the step and the value as written are whole, except from 0 to 1.'
                        text:
                          description: Rewritten by a prompt optimizer.
                          properties:
                            maxLength:
                              description: 'A longer candidate is rejected before any call. Default: 8000.'
                              minimum: 1
                              type: integer
                          type: object
                      type: object
                      x-kubernetes-validations:
                      - rule: '[has(dyn(self).values), has(dyn(self).min), has(dyn(self).text)].exists_one(x, x)'
                        message: set exactly one of values, min, text
                      - rule: has(self.min) == has(self.max)
                        message: a range needs both `min` and `max`
                      - rule: '!has(self.min) || !has(self.max) || self.min <= self.max'
                        message: min is above max; swap them
                      - rule: '!has(self.min) || !has(self.log) || !self.log || self.min > 0.0 && !has(self.step)'
                        message: '`log` needs a `min` above 0, and no `step`'
                  proposer:
                    description: A prompt optimizer's own model or agent.
                    properties:
                      model:
                        description: Any LiteLLM name, such as openai/gpt-5.4-mini or ollama/llama3.2.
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
                      command:
                        items:
                          type: string
                        minItems: 1
                        type: array
                        description: 'An MCP client to run, for `algorithm: agent`.'
                      patience:
                        description: 'A `command` that makes no call for this long is stopped. Default: 600.'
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
                  pareto:
                    description: 'The metrics to trade off. Default: ["score"].'
                    items:
                      type: string
                    maxItems: 4
                    minItems: 1
                    type: array
                  holdout:
                    description: 'The share of cases kept from the search, to confirm it on. Default: 0.3.'
                    exclusiveMaximum: true
                    minimum: 0
                    type: number
                    maximum: 1
                type: object
              gate:
                description: What a candidate must show to pass.
                properties:
                  candidate:
                    type: string
                    description: 'A variant or a Trial. Default: the best but the baseline, anchors and earlier runs.'
                  confidence:
                    description: 'One-sided; 0.5 judges the plain means. Default: 0.95.'
                    exclusiveMaximum: true
                    minimum: 0.5
                    type: number
                    maximum: 1
                  allCases:
                    description: 'Run every case, even when the verdict is clear before the last. Default: false.'
                    type: boolean
                  rules:
                    description: All must hold.
                    items:
                      description: One demand on one metric. A margin is absolute, or relative to the baseline when written as "50%".
                      properties:
                        metric:
                          description: A metric or a measure, or score, cost, latency, tokens or errors.
                          maxLength: 253
                          type: string
                        statistic:
                          description: 'mean, a percentile such as p95, pass^4 or pass@4, or a class''s precision, recall or f1. Default: "mean".'
                          maxLength: 32
                          pattern: ^(mean|p[1-9]\d(\.\d+)?|pass[@^][1-9]\d{0,3}|precision|recall|f1)$
                          type: string
                        class:
                          description: Judge one class of a `classification` metric.
                          maxLength: 253
                          not:
                            enum:
                            - true
                            - false
                          x-kubernetes-preserve-unknown-fields: true
                        slice:
                          description: Judge only the cases with these columns' values.
                          maxProperties: 8
                          type: object
                          additionalProperties:
                            maxLength: 253
                            not:
                              enum:
                              - true
                              - false
                            x-kubernetes-preserve-unknown-fields: true
                        eachSlice:
                          type: string
                          description: A column. The rule must hold for each of its values.
                        atLeast:
                          type: number
                          description: The candidate's value is at least this.
                        atMost:
                          type: number
                          description: The candidate's value is at most this.
                        maxRegression:
                          description: It is no worse than the baseline by more than this.
                          minimum: 0
                          pattern: ^\d+(\.\d+)?%$
                          not:
                            enum:
                            - true
                            - false
                          x-kubernetes-preserve-unknown-fields: true
                        minImprovement:
                          description: It is better than the baseline by at least this.
                          minimum: 0
                          pattern: ^\d+(\.\d+)?%$
                          not:
                            enum:
                            - true
                            - false
                          x-kubernetes-preserve-unknown-fields: true
                        better:
                          enum:
                          - higher
                          - lower
                          type: string
                          description: Which way a measure of your own improves. A relative rule on one needs it.
                      required:
                      - metric
                      type: object
                      x-kubernetes-validations:
                      - rule: '[has(dyn(self).atLeast), has(dyn(self).atMost), has(dyn(self).maxRegression), has(dyn(self).minImprovement)].exists_one(x, x)'
                        message: set exactly one of atLeast, atMost, maxRegression, minImprovement
                      - rule: '!has(self.statistic) || !self.statistic.matches(''^p[0-9]'') || !(self.metric in [''score'', ''errors''])'
                        message: percentiles are for cost, latency, tokens and other measures; leave `statistic` out
                    maxItems: 32
                    minItems: 1
                    type: array
                required:
                - rules
                type: object
              prices:
                description: For an app's calls and captured traffic, by the request's model.
                type: object
                additionalProperties:
                  description: Dollars for a million tokens.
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
              budget:
                description: The most that a run may spend.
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
              limits:
                description: How fast a run may go.
                properties:
                  concurrency:
                    description: 'Cases in flight at once. Default: 16.'
                    maximum: 10000
                    minimum: 1
                    type: integer
                  requestsPerMinute:
                    exclusiveMinimum: true
                    type: number
                    description: Model and HTTP requests a minute.
                    minimum: 0
                  caseTimeout:
                    description: 'How long one case, or one request to a model, may take. Default: 120.'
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
                  maxTokens:
                    minimum: 1
                    type: integer
                    description: Written into an app's request that has no limit on its reply, if a budget needs one.
                type: object
              runner:
                description: The pods that do the work.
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
              schedule:
                type: string
                description: 'Measure afresh at these times: five cron fields, in UTC.'
              suspend:
                description: 'Stop the pods, and keep the results so far. Default: false.'
                type: boolean
            required:
            - dataset
            - variants
            type: object
            x-kubernetes-validations:
            - rule: '!has(self.variants) || self.variants.all(a, self.variants.exists_one(b, a.name == b.name))'
              message: two variants have the same name; give each its own
            - rule: '!has(self.metrics) || self.metrics.all(a, self.metrics.exists_one(b, a.name == b.name))'
              message: two metrics have the same name; give each its own
            - rule: '!has(self.baseline) || self.variants.exists(v, v.name == self.baseline)'
              message: baseline must be the name of a variant
            - rule: '!has(self.search) || !has(self.search.variant) || self.variants.exists(v, v.name == self.search.variant)'
              message: search.variant must be the name of a variant
            - rule: '!has(self.gate) || !has(self.gate.rules) || !has(self.metrics) || self.gate.rules.all(r, !has(r.statistic) || !r.statistic.matches(''^p[0-9]'') || !self.metrics.exists(m, m.name == r.metric))'
              message: percentiles are for cost, latency, tokens and other measures; leave `statistic` out
          status:
            description: The current run, in short. The ConfigMap NAME-results holds the scorecard.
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
              run:
                type: integer
                description: The run's number.
              phase:
                enum:
                - Pending
                - Running
                - Suspended
                - Stalled
                - Succeeded
                - Failed
                type: string
                description: Pending, Running, Suspended, Stalled, Succeeded or Failed.
              progress:
                type: string
                description: Outputs scored, of those asked for.
              best:
                type: string
                description: The best finished Trial.
              score:
                type: number
                description: Its score.
              verdict:
                enum:
                - Passed
                - Failed
                - Inconclusive
                type: string
                description: The gate's verdict.
              spent:
                description: What the run used.
                properties:
                  usd:
                    type: number
                    description: 'Dollars; null when a price is unknown, or usage was not reported. Default: 0.'
                  calls:
                    description: 'Model and HTTP requests. Default: 0.'
                    type: integer
                  tokens:
                    description: 'Input and output tokens. Default: 0.'
                    type: integer
                  reserved:
                    description: The `usd`, `calls` and `tokens` that the budget counts besides, for usage that never came.
                    type: object
                    additionalProperties:
                      type: number
                  evaluated:
                    description: 'Outputs produced. Default: 0.'
                    type: integer
                  reused:
                    description: 'Outputs taken from earlier runs. Default: 0.'
                    type: integer
                type: object
              judged:
                type: object
                description: By kind/name, a digest of each ConfigMap, Judge and ClusterModel as it was read, and of the annotations.
                additionalProperties:
                  type: string
              firstPassed:
                type: string
                description: When the first run that passed began.
            type: object
            default:
              observedGeneration: -1
        required:
        - metadata
        - spec
        type: object
